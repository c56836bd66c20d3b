#[test]
fn portable_is_always_available() {
    assert!(super::Instructions::available().contains(&super::Instructions::Portable));
}
