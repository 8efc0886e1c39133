//! An account's further balances, and what a balance was in the past.

use harness::client::{EXTERNAL, transfer};
use harness::server::Shape;
use serde_json::json;

use crate::bank::{Bank, assert_includes, at_once, stored, tally, text, with};
use crate::lookup::{account_path, add_balance, asking, balance_path, between, figures, lines, words};

on_shapes!([Embedded, Async]: history_follows_the_dates_of_postings);
on_shapes!([Embedded]: each_balance_keeps_its_own_money);

async fn each_balance_keeps_its_own_money(shape: Shape) {
    let bank = Bank::open(shape).await;
    let replies = at_once(vec![add_balance(&bank, "shop#Tips", json!({})).await; 8]).await;
    assert_eq!(tally(&replies), ["1 x 201", "7 x 409 0123"]);
    let loan = add_balance(&bank, "shop#loan", json!({"direction": "debit"})).await.await.expect(201);
    assert_includes(&loan, &json!({"alias": "shop", "available": "0", "version": 0, "allowSending": true}));

    bank.send(between("shop#loan", "shop#tips", 30)).await.created();
    bank.send(between("shop#tips", "shop", 4)).await.created();
    bank.send(between("wallet", "shop#loan", 10)).await.created();
    for (name, expected) in [("shop", "4 0 0"), ("shop#tips", "26 0 0"), ("shop#loan", "20 0 0")] {
        assert_eq!(figures(&bank, name).await, expected, "{name}");
    }
    for (from, to, value) in [("shop", "wallet", 5), ("shop#tips", "wallet", 27), ("wallet", "shop#loan", 21)] {
        bank.refuses(bank.send(between(from, to, value)), 422, "0018").await;
    }

    // `#` joins an alias to a key in Midaz, where a key that contains it breaks the balance.
    add_balance(&bank, "fees#a#b", json!({})).await.await.created();
    bank.send(between("wallet", "fees#a#b", 1)).await.created();
    assert_eq!(figures(&bank, "fees#a#b").await, "1 0 0");

    let settings = |settings| json!({"settings": settings});
    for (name, fields, code) in [
        ("fees#OVERDRAFT", json!({}), "0170"),
        ("fees#a b", json!({}), "0047"),
        ("fees#x", json!({"direction": "sideways"}), "0171"),
        ("fees#x", settings(json!({"balanceScope": "internal"})), "0172"),
        ("fees#x", settings(json!({"allowOverdraft": true, "overdraftLimitEnabled": true})), "0172"),
        ("fees#x", settings(json!({"overdraftLimitEnabled": true, "overdraftLimit": "0"})), "0172"),
        ("@external/USD#x", json!({}), "0124"),
    ] {
        add_balance(&bank, name, fields).await.await.refused(400, code);
    }
    bank.audit(5).await;
}

async fn history_follows_the_dates_of_postings(shape: Shape) {
    let bank = Bank::open(shape).await;
    let paid = bank.pay("wallet", "shop", 30).await.expect(201);
    let held = bank.hold("shop", "fees", 5).await.expect(201);
    let noted = bank.post("/transactions/annotation", transfer("shop", "fees", 900)).await.expect(201);
    add_balance(&bank, "shop#later", json!({})).await.await.created();
    for (from, to, value, date) in
        [(EXTERNAL, "shop", 8, "2023-03-01"), ("shop", "fees", 2, "2023-06-01"), (EXTERNAL, "shop", 1, "2023-01-01")]
    {
        let body = with(&transfer(from, to, value), json!({"transactionDate": date}));
        stored(&bank, &bank.send(body).await.created()).await;
    }

    let history = format!("{}/history", balance_path(&bank, "shop").await);
    for (date, expected) in [
        ("2023-01-01 00:00:00", "1 0"),
        ("2023-02-28T23:59:59.999999Z", "1 0"),
        ("2023-02-28T21:00:00-03:00", "9 0"),
        ("2023-06-01T02:00:00+03:00", "9 0"),
        ("2024-01-01T00:00:00Z", "7 0"),
        (text(&paid["createdAt"]), "37 0"),
        (text(&held["createdAt"]), "32 5"),
        (text(&noted["createdAt"]), "32 5"),
    ] {
        let past = bank.get(&asking(&history, "date", date)).await.expect(200);
        assert_eq!(words(&past, "available onHold"), expected, "{date}");
    }

    let of_account = format!("{}/balances/history", account_path(&bank, "shop").await);
    let past = bank.get(&asking(&of_account, "date", text(&held["createdAt"]))).await.expect(200);
    assert_eq!(lines(&past, "key available onHold"), ["default 32 5"]);
    for path in [history, of_account] {
        for (query, status, code) in [
            ("", 400, "0142"),
            ("date=2023-06-01", 400, "0131"),
            ("date=2200-01-01T00:00:00Z", 400, "0140"),
            ("date=2022-12-31T23:59:59Z", 404, "0141"),
        ] {
            bank.get(&format!("{path}?{query}")).await.refused(status, code);
        }
    }
    bank.audit(7).await;
}
