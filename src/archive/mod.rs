//! A whole ledger as a file, to carry it between installations.
//!
//! The file is JSON, one [`Line`] on each line: a header, the rows of entities, the journal's entries, the amendments,
//! and a digest of all that came before. Ids, keys and hashes are kept. Events that were not delivered stay behind.

mod export;
mod import;
mod ledger_writer;
mod reader;
mod rows;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::export::export;
pub use self::import::{ImportOutcome, import};
use crate::ids::LedgerId;
use crate::posting::Posting;
use crate::values::json;

/// The version of the file's format. It rises whenever an older release could not read the file.
const FORMAT: u32 = 2;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Line {
    /// The header, which is the first line.
    Partida {
        format: u32,
        ledger: LedgerId,
        entries: i64,
    },
    /// The name of a table, and the columns of one of its rows.
    Row(String, #[serde(deserialize_with = "json::exact_object")] rows::Row),
    Entry {
        number: i64,
        hash: String,
        postings: Vec<Arc<Posting>>,
    },
    /// The BLAKE3 of the lines before.
    End(String),
}

/// Calls a macro with the entities whose rows name their ledger, each after those that it refers to.
/// The caller imports their modules.
macro_rules! with_tables {
    ($call:ident) => {
        $call! {
            asset, asset_rate, portfolio, segment, account_type, account, balance, operation_route, transaction_route,
            period, former_account, bank_statement, bank_line, bank_match
        }
    };
}
use with_tables;
