//! Each mistake in a declaration is a compile error on its token, which says how to mend it.
//!
//! After a deliberate change, run with `TRYBUILD=overwrite` and review the difference.

#[test]
fn each_mistake_has_its_message() {
    trybuild::TestCases::new().compile_fail("tests/mistakes/*.rs");
}
