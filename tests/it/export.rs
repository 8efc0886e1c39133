//! Carrying a whole ledger from one installation to another.

use std::fs;
use std::path::{Path, PathBuf};

use harness::client::{Book, EXTERNAL, transfer};
use harness::server::{Installation, Outcome, Shape};
use serde_json::{Value, json};

use crate::bank::{Bank, stored, with};
use crate::lookup::{account_path, add_balance, all, balance_path, between, figures, lend};
use crate::routes::Route;

/// Exports a ledger into a file in the installation's folder.
pub async fn export(installation: &Installation, book: &Book) -> PathBuf {
    let file = installation.folder().join("ledger.export");
    installation.run(&["export", &book.ledger, "--output", &file.to_string_lossy()]).await.success();
    file
}

pub async fn import(installation: &Installation, file: &Path) -> Outcome {
    installation.prepare().await;
    installation.run(&["import", "ledger", &file.to_string_lossy()]).await
}

/// All that the API shows of a ledger.
async fn everything(book: &Book) -> Vec<Value> {
    let mut shown = vec![book.get("").await.expect(200)];
    let operations = format!("{}/operations", account_path(book, "wallet").await);
    let lists = "/assets /portfolios /segments /accounts /account-types /operation-routes /transaction-routes \
        /asset-rates/from/USD /periods /balances /transactions /transactions?metadata.order=8 \
        /accounts?metadata.tier=b";
    for list in lists.split(' ').chain([&*operations]) {
        let mut items = all(book, list).await;
        assert!(!items.is_empty(), "{list} is empty");
        if list == "/balances" {
            // Balance sync sets this, in each installation's own time.
            items.iter_mut().for_each(|balance| balance["updatedAt"] = Value::Null);
        }
        shown.extend(items);
    }
    shown.push(book.get("/reports/trial-balance?date=2024-12-31").await.expect(200));
    shown
}

/// Gives the bank one of everything, and returns the ids of an open hold and of a payment that is refunded in part.
async fn furnish(bank: &Bank) -> [String; 2] {
    for (path, body) in [
        ("/portfolios", json!({"name": "Retail"})),
        ("/segments", json!({"name": "North"})),
        ("/account-types", json!({"name": "Card", "keyValue": "card"})),
        ("/transactions/json", with(&transfer(EXTERNAL, "shop", 4), json!({"transactionDate": "2024-01-10"}))),
        ("/transactions/annotation", transfer("wallet", "shop", 999)),
        ("/periods", json!({"closedThrough": "2024-01-31"})),
    ] {
        bank.post(path, body).await.created();
    }
    bank.put("/asset-rates", json!({"from": "USD", "to": "EUR", "rate": 93, "scale": 2})).await.created();
    bank.patch(&account_path(bank, "wallet").await, json!({"metadata": {"tier": "b"}})).await.expect(200);
    lend(bank, "fees", Some("9")).await.await.expect(200);
    bank.pay("fees", "shop", 6).await.created();
    add_balance(bank, "shop#gone", json!({})).await.await.created();
    bank.act(&bank.send(between("wallet", "shop#gone", 1)).await.created(), "revert").await.created();
    bank.delete(&balance_path(bank, "shop#gone").await).await.expect(204);

    let hold = bank.hold("wallet", "shop", 20).key("hold").await.created();
    let paid = bank.send(with(&transfer("wallet", "shop", 30), json!({"metadata": {"order": "7"}}))).await.created();
    bank.post(&format!("/transactions/{paid}/revert"), json!({"amount": "12"})).await.created();
    bank.patch(&format!("/transactions/{paid}"), json!({"metadata": {"order": "8"}})).await.expect(200);
    let route = Route::enforced(bank, "direct").await;
    bank.send(route.transfer("wallet", "shop", 2)).await.created();
    bank.patch("/settings", json!({"accounting": {"validateRoutes": false}})).await.expect(200);
    [hold, paid]
}

#[tokio::test]
async fn a_ledger_moves_to_postgres_and_back_and_carries_on() {
    let bank = Bank::open(Shape::Embedded).await;
    let [hold, paid] = furnish(&bank).await;
    let file = export(bank.installation(), &bank).await;

    // A ledger is there already, so the numbers that the rows use among themselves are taken.
    let host = Bank::open(Shape::Async).await;
    let book = bank.on(&host.server);
    for _ in 0..2 {
        import(host.installation(), &file).await.success();
        assert_eq!(everything(&book).await, everything(&bank).await);
    }
    host.audit(1).await;

    let replay = book.hold("wallet", "shop", 20).key("hold").await;
    assert!(replay.replayed() && replay.body["id"] == hold, "{replay}");
    book.send(with(&transfer("wallet", "shop", 1), json!({"transactionDate": "2024-01-20"})))
        .await
        .refused(422, "P014");
    book.pay("fees", "shop", 4).await.refused(422, "0167");
    book.act(&hold, "commit").await.created();
    assert_eq!(stored(&book, &book.act(&paid, "revert").await.created()).await["amount"], "18");
    assert_eq!(figures(&book, "wallet").await, "78 0 0");
    host.audit(1).await;

    let home = Installation::embedded();
    import(&home, &export(host.installation(), &book).await).await.success();
    let server = home.start().await;
    assert_eq!(everything(&book.on(&server)).await, everything(&book).await);
    home.verify().await;
}

#[tokio::test]
async fn a_damaged_file_or_an_interruption_shows_no_ledger_until_a_run_succeeds() {
    let bank = Bank::open(Shape::Embedded).await;
    furnish(&bank).await;
    bank.pay("wallet", "shop", "43.21").await.created();
    let file = export(bank.installation(), &bank).await;
    let text = fs::read_to_string(&file).expect("an export is text");
    let (all_but_one_line, _) = text.trim_end().rsplit_once('\n').expect("several lines");

    let target = Installation::embedded();
    let server = target.start().await;
    let (book, damaged) = (bank.on(&server), target.folder().join("damaged"));
    let assert_hidden = async || {
        book.get("").await.refused(404, "0007");
        book.pay("wallet", "shop", 1).await.refused(404, "0007");
    };
    for (damage, text) in [
        ("empty", ""),
        ("cut within a line", &text[..text.len() / 2]),
        ("cut between lines", all_but_one_line),
        ("joined to another", &text.repeat(2)),
        ("another amount", &text.replace("43.21", "43.22")),
    ] {
        fs::write(&damaged, text).expect("a copy");
        let outcome = import(&target, &damaged).await;
        assert!(outcome.status.code() == Some(1) && !outcome.stderr.is_empty(), "{damage}: {outcome}");
        assert_hidden().await;
    }

    // Each run gets further before the database stops it.
    for table in ["balances", "operations", "amendments"] {
        target
            .sql(&format!("CREATE TRIGGER stop BEFORE INSERT ON {table} BEGIN SELECT RAISE(ABORT, 'full'); END"))
            .await;
        assert_eq!(import(&target, &file).await.status.code(), Some(1), "{table}");
        assert_hidden().await;
        target.sql("DROP TRIGGER stop").await;
    }
    import(&target, &file).await.success();
    assert_eq!(everything(&book).await, everything(&bank).await);
    target.verify().await;
}
