"""How the translator shares memory among rings, and what a dump keeps of them."""
import support

MIB = 1 << 20


def record_busy(compiled, folder, threads, rounds, *flags):
    """Returns the shared memory that the program held, and what `info` says of its dump."""
    result = support.reverse("record", "--backend", "translate", "-o", folder / "a.dump", *flags, "--",
                             compiled("busy.c", "-O2", "-static"), threads, rounds, status=None)
    return int(result.stdout) << 10, support.info(folder / "a.dump")


def test_busy_threads_share_the_total_and_lose_only_old_history(compiled, tmp_path):
    held, info = record_busy(compiled, tmp_path, 8, 20_000_000, "--buffer", "4M", "--total-buffer", "4M")
    assert held < 10 * MIB  # of 32 that they would take; the code and the margins of rings are on top
    assert info["gaps"] == info["warnings"] == []
    assert all(thread["instructions"] > 20_000 for thread in info["threads"])


def test_a_ring_that_is_written_in_pieces_loses_no_instruction(compiled, tmp_path):
    def length_of_worker(rounds):
        (tmp_path / str(rounds)).mkdir()
        _, info = record_busy(compiled, tmp_path / str(rounds), 1, rounds, "--buffer", "16M")
        assert info["gaps"] == info["warnings"] == [] and info["threads"][1]["started_in_window"]
        return info["threads"][1]["instructions"]
    # Posting the semaphore takes a few more if the main thread is waiting.
    assert abs(length_of_worker(150_001) - length_of_worker(1) - 5 * 150_000) < 20


def test_a_dump_keeps_all_that_a_default_ring_held(compiled, tmp_path):
    dump = support.record(tmp_path / "a.dump", [compiled("busy.c", "-O2", "-static"), 0, 1_000_000],
                          "--backend", "translate", "--values", "none")
    start = support.python("import reverse, sys; print(reverse.open(sys.argv[1]).start)", dump)
    assert int(start.stdout) < -5_000_000
