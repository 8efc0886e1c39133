//! The titles and the words that banks use in their tables.

use crate::files::date::{self, ParseError};
use crate::files::sheet::column::{Column, looks_like_amount, normalize_title};

/// A line is dated by the first of these that the file has.
pub const DAY_COLUMNS: [&str; 3] = ["date", "transaction date", "value date"];

#[rustfmt::skip]
pub const COLUMNS: &[Column] = &[
    day(&[
        "date", "booking date", "posted date", "posting date", "post date", "completed date", "data", "fecha", "datum",
        "data do lançamento", "data lançamento", "buchungstag", "buchungsdatum", "date de comptabilisation",
    ]).hinted_by(&["time", "timestamp", "day", "created", "posted"]),
    day(&["transaction date", "trans date", "started date", "data movimento", "fecha operación", "date opération"]),
    day(&["value date", "data valor", "fecha valor", "date de valeur", "wertstellung", "valutadatum", "valuta"]),
    money(&["amount", "transaction amount", "valor", "importe", "betrag", "montant", "bedrag", "importo"])
        .hinted_by(&["value", "sum", "total", "net"]),
    money(&[
        "debit", "debit amount", "debits", "withdrawal", "withdrawals", "paid out", "money out", "débito", "debito",
        "saída", "saida", "cargo", "débit", "soll", "belastung",
    ]),
    money(&[
        "credit", "credit amount", "credits", "deposit", "deposits", "paid in", "money in", "crédito", "credito",
        "entrada", "abono", "crédit", "haben", "gutschrift",
    ]),
    Column::optional(&["side", "debit/credit", "credit/debit", "d/c", "c/d", "dr/cr", "af bij", "soll/haben"], 100)
        .hinted_by(&["type", "tipo", "direction", "indicator", "natureza"]),
    Column::optional(&["separate fee"], 100).hinted_by(&["fee", "tarifa"]),
    Column::optional(&["balance", "running balance", "running bal", "saldo", "solde", "kontostand"], 100),
    Column::optional(&["currency", "asset", "ccy", "moeda", "moneda", "devise", "währung"], 100),
    Column::optional(&["status", "state", "situação"], 100),
    Column::optional(&["reference", "ref", "id", "transaction id", "identificador", "referência", "referencia"], 1000),
    Column::optional(&[
        "payment reference", "end to end id", "check number", "cheque number", "check or slip", "documento", "docto",
        "número do documento",
    ], 1000),
    Column::prose(&[
        "description", "memo", "details", "narrative", "payee", "name", "counterparty", "merchant name", "partner name",
        "transaction description", "original description", "additional description", "notes", "descrição", "descricao",
        "histórico", "historico", "lançamento", "concepto", "descripción", "libellé", "verwendungszweck", "buchungstext",
        "beschreibung", "omschrijving", "mededelingen",
    ]).hinted_by(&["desc", "text", "note", "comment", "reason"]),
    // These cannot change what a line is worth, and are not kept.
    Column::prose(&["remark", "category", "subcategory", "categoria", "kategorie", "tags", "labels", "iban", "bic"]),
];

/// The descriptions of rows that state a balance, even if it stands where the amounts do.
const BALANCE_ROWS: [&str; 14] = [
    "openingbalance",
    "closingbalance",
    "beginningbalance",
    "endingbalance",
    "balancebroughtforward",
    "balancecarriedforward",
    "saldo",
    "saldoanterior",
    "saldoinicial",
    "saldofinal",
    "saldododia",
    "anfangssaldo",
    "endsaldo",
    "kontostand",
];

const fn day(names: &'static [&'static str]) -> Column {
    Column::one_of("date", names, looks_like_date)
}

const fn money(names: &'static [&'static str]) -> Column {
    Column::one_of("amount", names, looks_like_amount)
}

pub fn looks_like_date(cell: &str) -> bool {
    !matches!(date::read(cell, None), Err(ParseError::Malformed | ParseError::UnknownZone))
}

pub fn is_balance_row(description: &str) -> bool {
    description.len() < 64 && BALANCE_ROWS.contains(&normalize_title(description).as_str())
}

/// Whether a word for a side means that money went out.
pub fn is_debit(word: &str) -> Option<bool> {
    match normalize_title(word).as_str() {
        "d" | "dr" | "db" | "dbit" | "debit" | "débito" | "debito" | "saída" | "saida" | "out" | "af" | "s"
        | "soll" => Some(true),
        "c" | "cr" | "crdt" | "credit" | "crédito" | "credito" | "entrada" | "in" | "bij" | "h" | "haben" => {
            Some(false)
        }
        _ => None,
    }
}

/// Whether a status means that the bank has booked the line.
pub fn is_booked(status: &str) -> Option<bool> {
    match normalize_title(status).as_str() {
        "" | "booked" | "posted" | "completed" | "complete" | "cleared" | "settled" | "paid" | "gebucht" => Some(true),
        "pending" | "declined" | "failed" | "cancelled" | "canceled" | "pendente" | "vorgemerkt" => Some(false),
        _ => None,
    }
}
