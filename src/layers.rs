//! Holds the modules to the order that `docs/architecture.md` draws.

use std::path::{Path, PathBuf};

/// The modules in the page's picture, from the top down. One may use only those in the rows below its own.
fn layers() -> Vec<Vec<&'static str>> {
    let page = include_str!("../docs/architecture.md");
    let (_, section) = page.split_once("## Layers").expect("the page has this section");
    let picture = section.split("```").nth(1).expect("the section has a picture");
    let rows = picture.lines().filter_map(|line| line.split('│').nth(1));
    rows.map(|modules| modules.split_whitespace().collect()).collect()
}

struct SourceFile {
    path: PathBuf,
    module: String,
    /// Without comments, which may refer to anything.
    code: String,
}

fn source_files(folder: &Path) -> Vec<SourceFile> {
    let mut files = Vec::new();
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(source_files(&path));
        } else if path.extension() == Some("rs".as_ref()) {
            let module = Path::new(path.iter().nth(1).unwrap()).file_prefix().unwrap().to_string_lossy().into();
            let text = std::fs::read_to_string(&path).unwrap();
            let code = Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n");
            files.push(SourceFile { path, module, code });
        }
    }
    files.retain(|file| !["lib", "main", "layers"].contains(&file.module.as_str()));
    files
}

#[test]
fn imports_point_down_only() {
    let layers = layers();
    let row_of = |module: &str| layers.iter().position(|row| row.contains(&module));
    for SourceFile { path, module, code } in source_files(Path::new("src")) {
        let own_row = row_of(&module).unwrap_or_else(|| panic!("the picture lacks `{module}`"));
        let depth = path.iter().count() - 1 - usize::from(path.ends_with("mod.rs"));
        // An inline module of tests is one level deeper.
        let (before_tests, _) = code.split_once("#[cfg(test)]\nmod tests {").unwrap_or((&code, ""));
        assert!(!before_tests.contains(&format!("\nuse {}", "super::".repeat(depth))), "{path:?} must use `crate::`");
        for rest in code.split("crate::").skip(1) {
            let used = rest.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap();
            let names =
                if used.is_empty() { rest[1..rest.find('}').unwrap()].split(", ").collect() } else { vec![used] };
            for name in names.into_iter().filter(|&name| name != module) {
                let is_below = row_of(name).is_some_and(|row| row > own_row);
                assert!(is_below, "{path:?} uses `{name}`, which is not below `{module}`");
            }
        }
    }
}

#[test]
fn routes_and_commands_query_no_table() {
    let files = source_files(Path::new("src"));
    for SourceFile { path, code, .. } in files.iter().filter(|file| ["api", "cli"].contains(&file.module.as_str())) {
        for word in ["sea_orm", "sqlx", "::tables", "Entity::"] {
            assert!(!code.contains(word), "{path:?} has `{word}`: move its query down to where its table is");
        }
    }
}
