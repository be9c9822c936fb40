#[inline(never)]
fn pick(values: &[u32], index: usize) -> u32 {
    values[index] /* index */
}

#[allow(dead_code)]
fn main() {
    let _ = std::panic::catch_unwind(|| panic!("caught"));
    if let Some(index) = std::env::args().nth(1) {
        println!("{}", pick(&[1, 2, 3], index.parse().unwrap()));
    }
}

#[test]
#[should_panic]
fn a_panics() {
    panic!("expected");
}

#[test]
fn b_fails() {
    pick(&[1, 2, 3], std::env::args().count() + 5);
}

#[test]
#[should_panic]
fn c_panics() {
    panic!("expected");
}
