//! Built-in studies are compiled in, so a new or changed file must trigger a build.

fn main() {
    println!("cargo::rerun-if-changed=studies");
}
