//! A seeded month, whose reports must equal what hledger computes from the same transactions.

use std::collections::BTreeMap;
use std::process::Command;

use chrono::{SecondsFormat, Utc};
use fastrand::Rng;
use harness::client::{Book, split};
use harness::server::{Installation, Shape, finish};
use serde_json::{Value, json};

use super::{company, open_accounts, report};
use crate::bank::{text, with};
use crate::lookup::{asking, lines};
use crate::model::decimal;

on_shapes!([Embedded, Redis]: reports_equal_hledgers);

/// This is more than a stored page of turnover has, so the reports read one and the postings after it.
const TRANSACTIONS: usize = 4400;
const ACCOUNTS: [&str; 10] = [
    "asset assets",
    "asset assets:bank",
    "asset assets:bank:savings",
    "liability debts",
    "liability debts:cards",
    "equity capital",
    "revenue income",
    "revenue income:sales",
    "expense costs",
    "expense costs:rent",
];
/// São Paulo's clocks went forward on the 4th.
const NOVEMBER: &str = "start_date=2018-11-01&end_date=2018-11-30";
const HLEDGER_NOVEMBER: &str = "--period=2018-11";

fn alias(account: usize) -> &'static str {
    ACCOUNTS[account].split_once(' ').expect("a type and an alias").1
}

/// The same transactions for both programs.
#[derive(Default)]
struct Journal {
    bodies: Vec<Value>,
    text: String,
}

impl Journal {
    /// The first account is debited, and the others are credited.
    fn add(&mut self, time: &str, debited: &str, credits: &[(&str, i64)]) {
        let total = decimal(credits.iter().map(|&(_, cents)| cents).sum());
        let credits = Vec::from_iter(credits.iter().map(|&(alias, cents)| (alias, decimal(cents))));
        let legs = Vec::from_iter(credits.iter().map(|(alias, amount)| (*alias, amount.as_str())));
        self.bodies.push(with(&split(&total, &[(debited, &total)], &legs), json!({"transactionDate": time})));
        self.text += &format!("\n{}\n    {debited}  {total}\n", &time[..10]);
        self.text.extend(credits.iter().map(|(alias, amount)| format!("    {alias}  -{amount}\n")));
    }

    fn seeded(random: &mut Rng) -> Self {
        let declare = |account: &&str| {
            let (class, alias) = account.split_once(' ').expect("a type and an alias");
            format!("account {alias}  ; type: {class}\n")
        };
        let mut journal = Self { text: ACCOUNTS.iter().map(declare).collect(), ..Self::default() };
        // These let every account give as well as take.
        for (debited, credited) in [(0, 3), (1, 4), (2, 5), (8, 6), (9, 7)] {
            journal.add("2018-10-01", alias(debited), &[(alias(credited), 100_000_000)]);
        }
        while journal.bodies.len() < TRANSACTIONS {
            let mut accounts = Vec::from_iter((0..ACCOUNTS.len()).map(alias));
            random.shuffle(&mut accounts);
            let day = ["10-31", "11-01", "11-04", "11-17", "11-30", "12-01"][random.usize(..6)];
            let time = format!("2018-{day} {:02}:30:00", [0, 1, 12, 22, 23][random.usize(..5)]);
            let credits = accounts[1..random.usize(2..4)].iter().map(|&alias| (alias, random.i64(1..100_000)));
            journal.add(&time, accounts[0], &Vec::from_iter(credits));
        }
        journal
    }
}

async fn reports_equal_hledgers(shape: Shape) {
    let installation = Installation::new(shape).await;
    let server = installation.start().await;
    let book = company(&server).await;
    open_accounts(&book, &ACCOUNTS).await;
    let journal = Journal::seeded(&mut Rng::with_seed(shape as u64));
    for batch in journal.bodies.chunks(400) {
        book.post("/transactions/batch", json!({"atomic": true, "transactions": batch})).await.expect(201);
    }
    let file = installation.folder().join("books.journal");
    std::fs::write(&file, &journal.text).expect("a file");
    let hledger = async |arguments: &[&str]| {
        let mut command = Command::new("hledger");
        command.arg("--file").arg(&file).args(arguments).arg("--output-format=csv");
        let cells = |line: &str| Vec::from_iter(line.split(',').map(|cell| cell.trim_matches('"').to_owned()));
        Vec::from_iter(finish(command).await.success().lines().map(cells))
    };
    let by_account = async |arguments: &[&str]| {
        let mut rows = hledger(arguments).await;
        rows.retain(|row| (0..ACCOUNTS.len()).any(|account| alias(account) == row[0]));
        BTreeMap::from_iter(rows.into_iter().map(|row| (row[0].clone(), cents(&row[1]))))
    };

    let trial = report(&book, &format!("trial-balance?{NOVEMBER}")).await;
    assert_eq!(figures(&trial, "opening"), by_account(&["balance", "--end=2018-11-01"]).await);
    assert_eq!(figures(&trial, "debits"), by_account(&["balance", HLEDGER_NOVEMBER, "amt:>+0"]).await);
    assert_eq!(figures(&trial, "credits"), by_account(&["balance", HLEDGER_NOVEMBER, "amt:<+0", "--invert"]).await);
    assert_eq!(figures(&trial, "closing"), by_account(&["balance", "--end=2018-12-01"]).await);

    let sheet = report(&book, "balance-sheet?date=2018-11-30").await;
    let top_sheet = report(&book, "balance-sheet?date=2018-11-30&depth=1").await;
    assert_eq!(figures(&sheet, "amount"), by_account(&["balancesheetequity", "--end=2018-12-01"]).await);
    assert_eq!(figures(&top_sheet, "total"), by_account(&["balancesheetequity", "--end=2018-12-01", "-1"]).await);
    let income = report(&book, &format!("income-statement?{NOVEMBER}")).await;
    assert_eq!(figures(&income, "amount"), by_account(&["incomestatement", HLEDGER_NOVEMBER]).await);
    let net = hledger(&["incomestatement", HLEDGER_NOVEMBER]).await.pop().expect("the last row is the net income");
    assert_eq!(cents(text(&income["totals"][0]["netIncome"])), cents(&net[1]));

    let register = hledger(&["register", HLEDGER_NOVEMBER]).await.into_iter().skip(1);
    let mut expected = Vec::from_iter(register.map(|row| (row[1].clone(), row[4].clone(), cents(&row[5]))));
    expected.sort();
    assert_eq!(journal_rows(&book).await, expected);

    later_periods_start_from_the_recorded_balances(&book).await;

    installation.verify().await;
    installation.sql("UPDATE turnover_pages SET first_date = recorded_at").await;
    let outcome = installation.run(&["verify"]).await;
    assert!(outcome.stdout.contains("differs from its postings"), "{outcome}");
}

/// The rows of November's journal, sorted: each with its local day, its account and its amount.
async fn journal_rows(book: &Book) -> Vec<(String, String, i64)> {
    let csv = book.get(&format!("/reports/journal?{NOVEMBER}&format=csv")).await.text;
    let row = |line: &str| {
        let cells = Vec::from_iter(line.split(',').map(|cell| cell.trim_matches('"')));
        (cells[0][..10].to_owned(), cells[3].to_owned(), cents(cells[6]) - cents(cells[7]))
    };
    let mut rows = Vec::from_iter(csv.lines().skip(1).map(row));
    assert!(rows.is_sorted_by_key(|row| &row.0));
    rows.sort();
    rows
}

/// A period that starts after a page was recorded takes its opening from the operations, and not from that page.
async fn later_periods_start_from_the_recorded_balances(book: &Book) {
    let before = report(book, "trial-balance?end_date=2200-01-01").await;
    let start = Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true);
    book.pay("costs", "assets", 1).await.created();
    let after = book.get(&asking("/reports/trial-balance", "start_date", start)).await.expect(200);
    assert_eq!(figures(&after, "opening"), figures(&before, "closing"));
    assert_eq!(lines(&after["totals"], "debits credits"), ["1 1"]);
}

fn cents(amount: &str) -> i64 {
    (amount.parse::<f64>().expect("a number") * 100.0).round() as i64
}

fn figures(report: &Value, field: &str) -> BTreeMap<String, i64> {
    let lines = report["lines"].as_array().expect("lines").iter();
    lines.map(|line| (text(&line["accountAlias"]).into(), cents(text(&line[field])))).collect()
}
