//! Built-in studies and templates are compiled in, so a new or changed file must trigger a build.

fn main() {
    println!("cargo::rerun-if-changed=contrasts");
    println!("cargo::rerun-if-changed=instruments");
    println!("cargo::rerun-if-changed=studies");
    println!("cargo::rerun-if-changed=templates");
}
