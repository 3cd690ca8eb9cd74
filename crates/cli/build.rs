//! Links the command for a quick start on Linux with glibc. It starts for every confined command and every hook.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = |key| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    if target("OS") != "linux" || target("ENV") != "gnu" {
        return;
    }
    // Lets the kernel map cached code 2 MiB at a time, which saves a tenth of `exec`'s start.
    println!("cargo::rustc-link-arg-bins=-Wl,-z,max-page-size=0x200000");
    // Relocating would add a quarter. The heap, the stack and the libraries are still placed at random.
    if !target("FEATURE").contains("crt-static") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
        // One library fewer to load: the unwinder is all that is used of libgcc_s.
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
}
