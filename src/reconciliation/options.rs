//! The flags of `partida reconcile`, which the API takes as query parameters, and those that are remembered.

use clap::Args;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::form_urlencoded;

use super::overlap::FirstDay;
use crate::error::{Code, Result};
use crate::files::bank::BankOptions;
use crate::files::options::SheetOptions;

const DAYS_DEFAULT: u8 = 3;
const DAYS_MAX: u8 = 31;

#[derive(Args, Clone, Default)]
pub struct UploadOptions {
    #[command(flatten)]
    pub run: RunOptions,
    #[command(flatten)]
    pub bank: BankOptions,
    #[command(flatten)]
    pub sheet: SheetOptions,
}

#[derive(Args, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunOptions {
    /// Which of the account's balances to reconcile. By default `default`
    #[arg(long, value_name = "KEY")]
    pub balance_key: Option<String>,
    /// How many days a line and an operation may be apart to be matched by their amounts. By default 3, at most 31
    #[arg(long)]
    days: Option<u8>,
    /// How much of its first day the file has, if neither its balances nor its references tell
    #[arg(long)]
    pub first_day: Option<FirstDay>,
    /// Do not read the file with the flags that are remembered for the account
    #[arg(long)]
    pub forget: bool,
    /// Read and match the file, and store nothing
    #[arg(long, alias = "check")]
    pub dry_run: bool,
}

impl UploadOptions {
    pub fn from_query(query: &str) -> Result<Self> {
        fn part<T: DeserializeOwned>(query: &str) -> Result<T> {
            let malformed = |error| Code::InvalidParameter.because(format!("A query parameter is wrong: {error}."));
            serde_html_form::from_str(query).map_err(malformed)
        }
        let options = Self { run: part(query)?, bank: part(query)?, sheet: part(query)? };
        if options.run.days > Some(DAYS_MAX) {
            return Err(Code::InvalidParameter.field("days", format!("must be at most {DAYS_MAX}")));
        }
        Ok(options)
    }

    /// It has only what differs from the defaults.
    pub fn to_query(&self) -> String {
        let parts = [
            serde_html_form::to_string(&self.run),
            serde_html_form::to_string(&self.bank),
            serde_html_form::to_string(&self.sheet),
        ];
        let query = parts.map(|part| part.expect("the options are flat")).join("&");
        let is_given = |pair: &&str| !pair.is_empty() && !SWITCHES.iter().any(|name| *pair == format!("{name}=false"));
        Vec::from_iter(query.split('&').filter(is_given)).join("&")
    }

    pub fn days(&self) -> i32 {
        self.run.days.unwrap_or(DAYS_DEFAULT).into()
    }

    /// The flags that say how the bank lays out its tables, and so hold for its next file too, as a query string.
    pub fn layout(&self) -> String {
        let bank = BankOptions { negate: self.bank.negate, ..BankOptions::default() };
        Self { sheet: self.sheet.clone(), bank, ..Self::default() }.to_query()
    }

    pub fn use_layout(&mut self, layout: &str) -> Result<()> {
        let Self { sheet, bank, .. } = Self::from_query(layout)?;
        (self.sheet, self.bank.negate) = (sheet, bank.negate);
        Ok(())
    }
}

/// The options that are only on or off.
const SWITCHES: [&str; 6] = ["forget", "dry_run", "negate", "ignore_others", "no_header", "loose"];

/// Spells a query string as flags of the command line.
pub fn as_flags(query: &str) -> String {
    let flags = form_urlencoded::parse(query.as_bytes()).map(|(name, value)| match SWITCHES.contains(&&*name) {
        true => format!("--{}", name.replace('_', "-")),
        false => format!("--{} '{value}'", name.replace('_', "-")),
    });
    Vec::from_iter(flags).join(" ")
}
