//! Rebuilds when a guide or a migration is added, since both are embedded in the binary.

fn main() {
    println!("cargo::rerun-if-changed=guides");
    println!("cargo::rerun-if-changed=spec/migrations");
}
