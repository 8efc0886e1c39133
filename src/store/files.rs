//! The embedded database's folder, whose files other users must not read.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Context;

const OWNER_ONLY: u32 = 0o600;
const OTHERS: u32 = 0o007;

/// Makes sure that the file exists and is closed to others. SQLite gives its side files the mode of the main one.
pub fn private_file(folder: &Path, name: &str) -> anyhow::Result<PathBuf> {
    let file = folder.join(name);
    // An existing file is not opened: closing it would release the locks that SQLite holds in this process.
    let create = || match File::options().write(true).create_new(true).mode(OWNER_ONLY).open(&file) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        created => created.map(drop),
    };
    let created = DirBuilder::new().recursive(true).mode(0o700).create(folder).and_then(|()| create());
    created.with_context(|| format!("DATA_DIR: cannot write to {}", folder.display()))?;
    for suffix in ["", "-wal", "-shm"] {
        close_to_others(&folder.join(format!("{name}{suffix}")));
    }
    Ok(file)
}

/// A file that is closed to others already keeps its mode, since its owner may have let a group in on purpose.
fn close_to_others(file: &Path) {
    if fs::metadata(file).is_ok_and(|metadata| metadata.permissions().mode() & OTHERS != 0)
        && let Err(error) = fs::set_permissions(file, Permissions::from_mode(OWNER_ONLY))
    {
        tracing::warn!(%error, "cannot keep other users from reading {}", file.display());
    }
}
