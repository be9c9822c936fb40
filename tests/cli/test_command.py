"""What all commands share."""
from support import reverse


def test_version():
    assert reverse("--version").stdout.startswith("reverse 0.")


def test_unknown_command_is_wrong_usage():
    assert "unknown command 'rewind'" in reverse("rewind", status=2).stderr
