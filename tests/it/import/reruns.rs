//! Each line is posted once, whatever happens to its file between two runs.

use std::process::Stdio;

use harness::client::{Book, Credentials, until};
use harness::server::{Installation, Shape, finish};

use super::{HEADER, assert_faults, assert_posted, assert_says, command, import, imported};
use crate::bank::{Bank, column, recorded};

on_shapes!([Embedded, Async]: an_interrupted_import_posts_the_rest);

#[tokio::test]
async fn a_line_is_known_after_the_ledger_has_been_given_a_time_zone() {
    let bank = Bank::open(Shape::Embedded).await;
    let first = format!("{HEADER},date\nwallet,shop,5,USD,2025-03-01\n");
    assert_posted(import(&bank, "postings --name may", &first).await, 1, 0);
    bank.patch("/settings", r#"{"timezone": "America/Sao_Paulo"}"#).await.expect(200);
    let extended = format!("{first}wallet,shop,5,USD,2025-03-02\n");
    assert_posted(import(&bank, "postings --name may", &extended).await, 1, 1);
    assert_posted(import(&bank, "postings --name may", &extended).await, 0, 2);
    assert_eq!(column(&imported(&bank, "may").await, "createdAt"), ["2025-03-01T00:00:00Z", "2025-03-02T03:00:00Z"]);
}

#[tokio::test]
async fn the_first_open_day_in_a_new_zone_starts_where_the_closed_period_ends() {
    let bank = Bank::open(Shape::Embedded).await;
    bank.post("/periods", r#"{"closedThrough": "2025-03-31"}"#).await.created();
    let settings = bank.patch("/settings", r#"{"timezone": "Asia/Tokyo"}"#).await.expect(200);
    assert_eq!(settings["formerTimezones"][0]["zone"], "UTC");
    let file = format!("{HEADER},date\nwallet,shop,5,USD,2025-04-01\n");
    assert_posted(import(&bank, "postings --name april", &file).await, 1, 0);
    assert_eq!(column(&imported(&bank, "april").await, "createdAt"), ["2025-04-01T00:00:00Z"]);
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
    let edited = fixed.replace("01,wallet,shop,60", "01,wallet,shop,20");
    assert_faults(&import(&bank, "postings", edited).await, &[(2, "has `amount` \"60\"")]);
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
async fn a_file_is_sorted_extended_and_saved_again() {
    let bank = Bank::open(Shape::Embedded).await;
    let run = async |lines: &[&str]| {
        import(&bank, "postings --name rent", format!("date,metadata.order,{HEADER}\n{}", lines.join("\n"))).await
    };
    let first = "2025-03-14 10:00:15,007,wallet,shop,10,USD";
    let second = "2025-03-21 10:00:45,123456789012,wallet,shop,10,USD";
    let third = "2025-03-28,9,wallet,shop,10,USD";
    assert_posted(run(&[first, second]).await, 2, 0);
    assert_posted(run(&[second, first]).await, 0, 2);
    assert_posted(run(&[third, second, first]).await, 1, 2);
    assert_posted(run(&[third]).await, 0, 1);
    let by_excel = [
        "3/21/2025 10:00,1.23457E+11,wallet,shop,$10.00,USD",
        "3/28/2025,9,wallet,shop,$10.00,USD",
        "3/14/2025 10:00,7,wallet,shop,$10.00,USD",
    ];
    assert_posted(run(&by_excel).await, 0, 3);

    let redated = second.replace("03-21", "03-22");
    assert_faults(&run(&[third, first, &redated]).await, &[(4, "has `date` \"2025-03-21T10:00:45Z\"")]);
    let dates = ["2025-03-14T10:00:15Z", "2025-03-21T10:00:45Z", "2025-03-28T00:00:00Z"];
    assert_eq!(column(&imported(&bank, "rent").await, "createdAt"), dates);

    assert_posted(run(&[",,wallet,fees,1.1251,USD"]).await, 1, 0);
    assert_faults(&run(&[",,wallet,fees,1.13,USD"]).await, &[(2, "has `amount` \"1.1251\"")]);
    assert_eq!(bank.funds().await, ["68.8749", "30", "1.1251"]);
}

#[tokio::test]
async fn a_respelt_reference_is_known_or_refused() {
    let bank = Bank::open(Shape::Embedded).await;
    let file = |references: &[&str]| {
        let lines = references.iter().map(|reference| format!("{reference},wallet,shop,1,USD\n"));
        format!("reference,{HEADER}\n{}", String::from_iter(lines))
    };
    let original = file(&["007", "2024.10", "12.0", "+5511", "2024-01-31", "é1", "2024-02", "5.1"]);
    assert_posted(import(&bank, "postings", &original).await, 8, 0);
    let respelt = file(&["7", "2024.1", "12", "5511", "1/31/2024", "Ã©1", "13"]);
    assert_posted(import(&bank, "postings", respelt).await, 1, 6);

    let doubtful = [(2, "turned it into a date"), (3, "whose `reference` is \"5.1\"")];
    assert_faults(&import(&bank, "postings", file(&["Feb-24", "5.10"])).await, &doubtful);
    assert_posted(import(&bank, "postings", file(&["5.1", "5.10"])).await, 1, 1);
    assert_posted(import(&bank, "postings --ignore reference --name other", &original).await, 0, 8);
    assert_eq!(bank.funds().await, ["90", "10", "0"]);
}

/// The refused line leaves its key free, and the line that is left would be the next to get it.
#[tokio::test]
async fn deleting_a_refused_line_does_not_post_its_twin_again() {
    let installation = Installation::embedded().with("MULTI_TENANT_ENABLED", true);
    let server = installation.start().await;
    let full = Credentials::of_new_tenant(&installation, "acme").await.token(&server).await;
    let writer =
        Credentials::of_new_client(&installation, "acme --scope transactions:write").await.token(&server).await;
    let book = Book::open_as(&server.client().with_token(&full)).await;
    book.account("wallet").await;
    book.account("shop").await;
    let run = async |token: &str, lines: &[&str]| {
        let mut command =
            command(&server, &book, "postings --name may", format!("{HEADER},memo\n{}", lines.join("\n")));
        command.env("LEDGER_TOKEN", token);
        finish(command).await
    };
    let [early, funding, late] =
        ["wallet,shop,40,USD,early", "@external/USD,wallet,200,USD,", "wallet,shop,40,USD,late"];
    assert_faults(&run(&writer, &[early, funding, late]).await, &[(2, "wallet")]);

    assert_posted(run(&full, &[funding, late]).await, 0, 2);
    assert_says(&run(&writer, &[funding, late]).await, &["transactions:read"]);
    assert_eq!(book.available("shop").await, "40");

    assert_posted(run(&writer, &[early, funding, late]).await, 1, 2);
    assert_eq!(book.available("shop").await, "80");
}
