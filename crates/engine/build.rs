//! Compiles `preload/lib.rs` for the target, so that the binary can embed it.

use std::env::var;
use std::error::Error;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=preload");
    let (target, library) = (var("TARGET")?, var("OUT_DIR")? + "/preload.so");
    if !target.ends_with("linux-gnu") || var("CARGO_CFG_TARGET_POINTER_WIDTH")? != "64" {
        return Ok(std::fs::write(library, [])?);
    }
    let mut rustc = Command::new(var("RUSTC")?);
    rustc.args(["preload/lib.rs", "--edition=2024", "--crate-type=cdylib", "--target", &target, "-o", &library]);
    rustc.args(["-Copt-level=2", "-Cpanic=abort", "-Clto", "-Cstrip=symbols"]);
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    if rustc.status()?.success() { Ok(()) } else { Err("preload/lib.rs did not compile".into()) }
}
