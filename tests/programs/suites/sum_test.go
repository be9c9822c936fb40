package sum

import "testing"

func TestRecovers(t *testing.T) {
	defer func() { recover() }()
	panic("expected")
}

func TestFails(t *testing.T) {
	if total := len(t.Name()); total != 3 {
		t.Errorf("the total is %d", total) /* check */
	}
}
