//! Rebuilds when a file is added to the console, which is embedded.

fn main() {
    println!("cargo::rerun-if-changed=assets/console");
}
