//! Files of accounts.

use harness::client::{Book, Credentials};
use harness::server::{Installation, Shape, finish};
use serde_json::json;

use super::{assert_faults, assert_says, command, import};
use crate::bank::{Bank, assert_includes};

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
        &[(3, "type \"deposit\""), (4, "also on line 2"), (5, "only letters"), (6, "not an asset")],
    );
    book.get("/accounts/alias/new").await.expect(404);
    assert_eq!(import(&token, "till,USD,deposit\n").await.success(), "1 created, 1 already created, 0 refused.");
    book.get("/accounts/alias/new").await.expect(200);
}

#[tokio::test]
async fn a_stopped_account_arrives_stopped_and_one_that_differs_is_named() {
    let bank = Bank::open(Shape::Embedded).await;
    let segment = bank.post("/segments", json!({"name": "Retail"})).await.created();
    let header = "alias,asset,type,blocked,status,segment_id,metadata.branch";
    let file = format!("{header}\nlocked,USD,deposit,TRUE,,,007\nidle,USD,deposit,no,Inactive,{segment},\n");
    assert_eq!(import(&bank, "accounts", &file).await.success(), "2 created, 0 already created, 0 refused.");
    for (alias, expected) in [
        ("locked", json!({"blocked": true, "status": {"code": "ACTIVE"}, "metadata": {"branch": "007"}})),
        ("idle", json!({"blocked": false, "status": {"code": "INACTIVE"}, "segmentId": segment})),
    ] {
        assert_includes(&bank.get(&format!("/accounts/alias/{alias}")).await.expect(200), &expected);
        assert!(bank.fund(alias, 1).await.is_error());
    }
    let saved_again = file.replace(",007", ",7");
    assert_eq!(import(&bank, "accounts", saved_again).await.success(), "0 created, 2 already created, 0 refused.");

    let lines = [
        ("wallet,USD,deposit,true,,,", "blocked \"false\""),
        ("idle,USD,deposit,,active,,", "status \"INACTIVE\""),
        ("shop,USD,deposit,,,,1", "no metadata.branch"),
        ("closed,USD,deposit,,closed,,", "none of active, inactive and blocked"),
        ("unsure,USD,deposit,maybe,,,", "neither true nor false"),
    ];
    let file = format!("{header}\n{}", lines.map(|(line, _)| line).join("\n"));
    assert_faults(&import(&bank, "accounts", file).await, &Vec::from_iter((2..).zip(lines.map(|(_, words)| words))));
}

#[tokio::test]
async fn no_message_commands_the_terminal() {
    let bank = Bank::open(Shape::Embedded).await;
    let account = json!({"alias": "odd", "assetCode": "USD", "type": "a\u{1b}[2J\nline 9: b\u{202e}"});
    bank.post("/accounts", account).await.created();
    for (arguments, file, shown) in [
        ("accounts", "alias,asset,type\nodd,USD,deposit\n", r"a\u{1b}[2J\nline 9: b\u{202e}"),
        (
            "accounts",
            "alias,asset,type,\u{1b}[1m\nx,USD,deposit,\u{7}\n",
            r#""\u{1b}[1m", is not known, and has "\u{7}""#,
        ),
        ("postings --name may", "from,to,amount,asset\nwallet,\"हिन्दी\n\u{202e}\",1,USD\n", r"हिन्दी\n\u{202e}"),
    ] {
        let outcome = import(&bank, arguments, file).await;
        assert_says(&outcome, &[shown]);
        assert!(!outcome.stderr.contains(['\u{1b}', '\u{7}', '\u{202e}']), "{outcome}");
    }
}
