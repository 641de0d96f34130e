//! Imports run one way.

use std::path::Path;

/// The crate's modules. Each may use only those before it.
const LAYERS: [&str; 21] = [
    "limits", "error", "monitor", "memory", "threads", "numeric", "data", "formula", "model", "options", "loss",
    "metric", "binning", "predict", "explain", "tree", "shard", "train", "io", "forecast", "query",
];

/// The module that each of the crate's public names comes from.
fn home(name: &str) -> &str {
    match name {
        "Error" | "ErrorKind" | "Result" => "error",
        "Monitor" | "Progress" => "monitor",
        "Column" | "Value" => "data",
        "Options" => "options",
        "Loss" => "loss",
        "Model" => "predict",
        module => module,
    }
}

/// The code of a file or a folder, without comments, tests and benchmarks.
fn code(path: &Path) -> String {
    if path.is_dir() {
        return path.read_dir().unwrap().map(|entry| code(&entry.unwrap().path())).collect();
    }
    let is_ours = !path.ends_with("tests.rs") && !path.ends_with("kernel_benchmarks.rs");
    let text = if is_ours { std::fs::read_to_string(path).unwrap() } else { String::new() };
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    lines.filter(|line| !line.trim_start().starts_with("//")).flat_map(|line| [line, "\n"]).collect()
}

#[test]
fn no_module_uses_a_later_one() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut uses = 0;
    for (place, module) in LAYERS.iter().enumerate() {
        let folder = source.join(module);
        let code = code(&if folder.is_dir() { folder } else { folder.with_extension("rs") });
        for rest in code.split("crate::").skip(1) {
            let paths = rest.strip_prefix('{').map_or(rest.lines().next(), |list| list.split('}').next()).unwrap();
            let paths = paths.split(',').take(if rest.starts_with('{') { usize::MAX } else { 1 });
            for name in paths.filter_map(|path| path.trim().split(|c: char| !c.is_alphanumeric() && c != '_').next()) {
                assert!(LAYERS[..=place].contains(&home(name)), "{module} uses crate::{name}");
                uses += 1;
            }
        }
    }
    assert!(uses > 300);
}

#[test]
fn forecasts_use_only_the_public_interface_and_the_macros_for_errors() {
    let code = code(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/forecast"));
    for module in LAYERS.iter().filter(|&&module| module != "error") {
        assert!(!code.contains(&format!("crate::{module}::")), "forecasts use crate::{module}");
    }
}
