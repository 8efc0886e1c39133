//! `partida import` of CSV files.

use std::fs;
use std::process::{Command, Stdio};

use harness::client::{Book, Credentials, until};
use harness::server::{Installation, Outcome, Server, Shape, binary, finish};
use serde_json::json;

use crate::bank::{Bank, recorded};

on_shapes!([Embedded, Async]: an_interrupted_import_posts_the_rest);

const HEADER: &str = "from,to,amount,asset";

fn ledger_url(server: &Server, book: &Book) -> String {
    server.url() + book.prefix()
}

/// `arguments` start with `accounts` or `postings`, and are split at spaces.
fn command(server: &Server, book: &Book, arguments: &str, content: impl AsRef<[u8]>) -> Command {
    let file = server.installation().folder().join(format!("{}.csv", fastrand::u64(..)));
    fs::write(&file, content).expect("a file");
    let mut command = Command::new(binary());
    command.env_clear().current_dir(server.installation().folder());
    command.arg("import").args(arguments.split(' ')).arg(file).args(["--url", &ledger_url(server, book)]);
    command
}

async fn import(bank: &Bank, arguments: &str, content: impl AsRef<[u8]>) -> Outcome {
    finish(command(&bank.server, bank, arguments, content)).await
}

/// Asserts a failure in which exactly these lines are at fault, each with a message that has the given words.
#[track_caller]
fn assert_faults(outcome: &Outcome, expected: &[(u32, &str)]) {
    let faults: Vec<_> = outcome.stderr.lines().filter(|line| line.starts_with("line ")).collect();
    assert!(outcome.status.code() == Some(1) && faults.len() == expected.len(), "{outcome}");
    for (fault, (line, words)) in faults.iter().zip(expected) {
        assert!(fault.starts_with(&format!("line {line}: ")) && fault.contains(words), "not {words}: {outcome}");
    }
}

#[tokio::test]
async fn the_samples_import_as_the_manual_says() {
    let bank = Bank::open(Shape::Embedded).await;
    let block = |language: &str| {
        let (_, rest) = include_str!("../../docs/import.md").split_once(&format!("```{language}\n")).expect("a block");
        rest.split_once("```").expect("the end of the block").0
    };
    let mut shell = Command::new("sh");
    shell.args(["-euc", &format!("partida() {{ \"$PARTIDA\" \"$@\"; }}\n{}", block("sh"))]);
    shell.env_clear().env("PARTIDA", binary()).env("LEDGER", ledger_url(&bank.server, &bank));
    std::os::unix::fs::symlink(
        concat!(env!("CARGO_MANIFEST_DIR"), "/../samples"),
        bank.installation().folder().join("samples"),
    )
    .expect("a link");
    shell.current_dir(bank.installation().folder());
    assert_eq!(finish(shell).await.success(), block("text").trim());

    for (alias, available) in [("@payouts", "23359.25"), ("@seller:cafe", "2484.56"), ("@seller:bikes", "80")] {
        assert_eq!(bank.available(alias).await, available);
    }
    let cafe = bank.get("/accounts/alias/@seller:cafe").await.expect(200);
    assert_eq!([&cafe["name"], &cafe["metadata"]], [&json!("Café on the corner"), &json!({"team": "marketplace"})]);
    let opening = bank.get("/transactions?metadata.reference=opening-books").await.expect(200);
    assert_eq!(opening["items"][0]["createdAt"], "2025-12-31T00:00:00Z");
    bank.audit(8).await;
}

/// A line is only "already posted" if it makes the very same request.
#[tokio::test]
async fn a_sheet_is_the_same_however_it_was_saved() {
    let bank = Bank::open(Shape::Embedded).await;
    let clean = "reference,date,from,to,amount,asset,description\n\
                 7,2024-01-31,@external/USD,shop,1234.5,USD,Crème brûlée à côté\n\
                 8,2024-02-01,shop,fees,2,USD,\"Two\nlines\"\n";
    assert_eq!(import(&bank, "postings", clean).await.success(), "2 posted, 0 already posted, 0 refused.");

    let german = "sep=;\r\nZahlungen\r\n;;\r\n Amount ;Currency;TO;From;Memo;Transaction_Date;Ref;Notiz;\r\n\
                  1.234,50 $;usd;shop;@external/USD;Crème brûlée à côté;31.01.2024;7;x;\r\n;;;;;;;;\r\n  \r\n\
                  2,00;USD;fees; shop ;\"Two\r\nlines\";1 Feb 2024;8;;";
    let tabs = format!("\u{feff}{}", clean.replace(',', "\t"));
    let american =
        clean.replace("1234.5", "\"$1,234.50\"").replace("2024-02-01", "2/1/24").replace("2024-01-31", "1/31/24");
    for (arguments, content) in [
        ("postings", format!("\u{feff}{clean}").into_bytes()),
        ("postings", clean.replace('\n', "\r").into_bytes()),
        ("postings", clean.replace('è', "e\u{300}").into_bytes()),
        ("postings", german.chars().map(|latin| latin as u8).collect()),
        ("postings", tabs.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("postings", tabs.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("postings --date-order month-first", american.into_bytes()),
        ("postings --set asset=USD", clean.replace(",asset", "").replace(",USD", "").into_bytes()),
    ] {
        let outcome = import(&bank, arguments, &content).await;
        assert_eq!(outcome.stdout, "0 posted, 2 already posted, 0 refused.\n", "{}: {outcome}", content.escape_ascii());
    }
    assert_eq!(bank.funds().await, ["100", "1232.5", "2"]);
}

#[tokio::test]
async fn every_fault_is_named_by_its_line_and_nothing_is_posted() {
    let bank = Bank::open(Shape::Embedded).await;
    bank.post("/assets", json!({"name": "Yen", "type": "currency", "code": "JPY", "scale": 0})).await.created();
    bank.post("/accounts", json!({"alias": "yen", "assetCode": "JPY", "type": "deposit"})).await.created();
    let lines = [
        ("a,wallet,shop,1,USD,,\"Two\nlines\"", None),
        ("", None),
        ("b,wallet,shop,1.234,USD,,", Some("could be 1.234 or 1234. Say which with --decimal-mark")),
        ("c,wallet,shop,1,USD,01/02/2024,", Some("could be 2024-02-01 or 2024-01-02. Say which with --date-order")),
        ("d,wallet,nobody,1,USD,,", Some("nobody")),
        ("e,wallet,shop,1,EUR,,", Some("EUR")),
        ("f,@external/JPY,yen,1.5,JPY,,", Some("JPY")),
        ("g,wallet,shop,1,USD,2999-01-01,", Some("future")),
        ("a,wallet,shop,1,USD,,", Some("is also on line 2")),
        ("1.2E+15,wallet,shop,1,USD,,", Some("shortened by a spreadsheet")),
        ("h,wallet,shop,12,50,USD,,", Some("the header has 7 cells, and this line 8")),
        ("Total,,,18.5,,,", Some("`from` is empty")),
        ("i,wallet,shop,1,USD,,\"Open\nj,wallet,shop,1,USD,,", Some("a quote is not closed")),
    ];
    let (mut content, mut expected) = (format!("reference,{HEADER},date,description\n"), Vec::new());
    for (text, fault) in lines {
        expected.extend(fault.map(|words| (content.lines().count() as u32 + 1, words)));
        content += &format!("{text}\n");
    }
    let before = bank.snapshot().await;
    for line_end in ["\n", "\r\n", "\r"] {
        assert_faults(&import(&bank, "postings", content.replace('\n', line_end)).await, &expected);
    }
    assert_eq!(bank.snapshot().await, before);
}

#[tokio::test]
async fn a_file_that_cannot_be_read_says_what_to_do() {
    let bank = Bank::open(Shape::Embedded).await;
    let cyrillic = b"from,to,amount,asset,memo\nwallet,shop,1,USD,\xc2\xfb\xef\xeb\xe0\xf2\xe0 \xe7\xe0 \xec\xe0\xe9\n";
    for (content, words) in [
        (&b""[..], "the file is empty"),
        (b"PK\x03\x04\x14\0", "Save its sheet as CSV"),
        (b"from;to;amount\nwallet;shop;1\n", "--set asset=VALUE"),
        (b"from,to,amount,asset,Amount\n", "`amount` is given twice"),
        (HEADER.as_bytes(), "no lines below its header"),
        (cyrillic, "--encoding windows-1251"),
    ] {
        let outcome = import(&bank, "postings --name may", content).await;
        assert!(!outcome.status.success() && outcome.stderr.contains(words), "not {words}: {outcome}");
    }
    import(&bank, "postings --name may --encoding windows-1251", cyrillic).await.success();
    let posted = bank.get("/transactions?metadata.import=may").await.expect(200);
    assert_eq!(posted["items"][0]["description"], "Выплата за май");
}

#[tokio::test]
async fn equal_lines_and_equal_files_are_told_apart() {
    let bank = Bank::open(Shape::Embedded).await;
    let twice = format!("{HEADER}\nwallet,shop,5,USD\nwallet,shop,5,USD\n");
    let unnamed = import(&bank, "postings", &twice).await;
    assert!(!unnamed.status.success() && unnamed.stderr.contains("--name"), "{unnamed}");

    let thrice = format!("{HEADER}\nwallet,shop,1,USD\nwallet,shop,5,USD\nwallet,shop,5.00,USD\nwallet,shop,5,USD\n");
    for (arguments, content, said, shop) in [
        ("--name may --check", &twice, "No faults: 2 to be posted, 0 already posted.", "0"),
        ("--name may", &twice, "2 posted, 0 already posted, 0 refused.", "10"),
        ("--name may", &twice, "0 posted, 2 already posted, 0 refused.", "10"),
        ("--name may", &thrice, "2 posted, 2 already posted, 0 refused.", "16"),
        ("--name june", &twice, "2 posted, 0 already posted, 0 refused.", "26"),
    ] {
        assert_eq!(import(&bank, &format!("postings {arguments}"), content).await.success(), said);
        assert_eq!(bank.available("shop").await, shop);
    }
}

#[tokio::test]
async fn refused_lines_are_put_right_and_the_others_stay_posted_once() {
    let bank = Bank::open(Shape::Embedded).await;
    let file = format!("reference,{HEADER}\n01,wallet,shop,60,USD\n02,wallet,shop,600,USD\n03,shop,fees,10,USD\n");
    assert!(import(&bank, "postings --check", &file).await.success().contains("funds are lacking"));
    assert_faults(&import(&bank, "postings", &file).await, &[(3, "wallet")]);
    assert_eq!(bank.funds().await, ["40", "50", "10"]);

    let fixed = file.replace("600", "6");
    assert_eq!(import(&bank, "postings", &fixed).await.success(), "1 posted, 2 already posted, 0 refused.");
    for edited in [fixed.replace("01,wallet,shop,60", "01,wallet,shop,20"), fixed.replace("01,", "1,")] {
        assert_faults(&import(&bank, "postings", edited).await, &[(2, "posted before with other details")]);
    }
    assert_eq!(bank.funds().await, ["34", "56", "10"]);
}

async fn an_interrupted_import_posts_the_rest(shape: Shape) {
    let bank = Bank::open(shape).await;
    let file = format!("{HEADER}\n{}", "wallet,shop,0.01,USD\n".repeat(3000));
    let mut first = command(&bank.server, &bank, "postings --name cents", &file);
    let mut first = first.stdout(Stdio::null()).spawn().expect("the binary runs");
    until("the first batch is posted", async || bank.available("shop").await != "0").await;
    first.kill().and_then(|()| first.wait()).expect("a child can be killed");

    let said = import(&bank, "postings --name cents", &file).await.success();
    assert!(!said.contains(" 0 already"), "{said}");
    assert_eq!(bank.funds().await, ["70", "30", "0"]);
    recorded(&bank, 3001).await;
}

#[tokio::test]
async fn accounts_are_checked_against_the_ledger_with_its_token() {
    let installation = Installation::embedded().with("MULTI_TENANT_ENABLED", true);
    let server = installation.start().await;
    let token = Credentials::of_new_tenant(&installation, "acme").await.token(&server).await;
    let book = Book::open_as(&server.client().with_token(&token)).await;
    book.account("till").await;
    let import = async |token: &str, lines: &str| {
        let mut command = command(&server, &book, "accounts", format!("alias,asset,type\nnew,USD,deposit\n{lines}"));
        command.env("LEDGER_TOKEN", token);
        finish(command).await
    };

    let outcome = import("wrong", "").await;
    assert!(!outcome.status.success() && outcome.stderr.contains("401"), "{outcome}");
    assert_faults(
        &import(&token, "till,USD,loan\nnew,USD,deposit\na/b,USD,deposit\neuros,EUR,deposit\n").await,
        &[(3, "the type deposit"), (4, "also on line 2"), (5, "only letters"), (6, "not an asset")],
    );
    book.get("/accounts/alias/new").await.expect(404);
    assert_eq!(import(&token, "till,USD,deposit\n").await.success(), "1 created, 1 already created, 0 refused.");
    book.get("/accounts/alias/new").await.expect(200);
}
