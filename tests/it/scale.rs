//! An asset's units: how a part of a payment is shared without a scale, and a scale that is set later.

use harness::client::{Book, EXTERNAL, Request, split};
use harness::server::Shape;
use serde_json::{Value, json};

use crate::bank::{Bank, at_once, operations, text, with};
use crate::lookup::{ids, in_asset};

on_shapes!([Embedded]: a_part_is_shared_in_the_units_of_its_asset, an_older_payment_gives_back_whole_units);
on_shapes!([Embedded, Async]: a_scale_is_set_later_if_the_money_fits);

fn part(book: &Book, transaction: &str, action: &str, amount: &str) -> Request {
    book.post(&format!("/transactions/{transaction}/{action}"), json!({"amount": amount}))
}

async fn set_scale(book: &Book, scale: u8) -> Request {
    book.patch(&format!("/assets/{}", ids(book, "/assets").await[0]), json!({"scale": scale}))
}

#[track_caller]
fn assert_says(error: &Value, words: &str) {
    assert!(text(&error["message"]).contains(words), "{error}");
}

async fn a_part_is_shared_in_the_units_of_its_asset(shape: Shape) {
    let bank = Bank::open(shape).await;
    // `TOP` is also the code of a currency, which this asset is not.
    for (kind, code, [small, large]) in [
        ("currency", "EUR", ["0.33", "9.67"]),
        ("currency", "VEF", ["0.33", "9.67"]),
        ("currency", "KWD", ["0.333", "9.667"]),
        ("currency", "XAU", ["0.33333333", "9.66666667"]),
        ("crypto", "TOP", ["0.33333333", "9.66666667"]),
    ] {
        bank.post("/assets", json!({"name": code, "type": kind, "code": code})).await.created();
        let [payer, fees, shop] = ["a", "b", "c"].map(|letter| format!("{code}-{letter}"));
        for alias in [&payer, &fees, &shop] {
            bank.post("/accounts", json!({"assetCode": code, "type": "deposit", "alias": alias})).await.created();
        }
        let send = |body: &Value| bank.send(in_asset(body, code));
        send(&split("60", &[(&format!("@external/{code}"), "60")], &[(&payer, "60")])).await.created();
        let sale = split("30", &[(&payer, "30")], &[(&fees, "1.00"), (&shop, "29.00")]);

        let paid = send(&sale).await.created();
        let refund = part(&bank, &paid, "revert", "10.00").await.expect(201);
        assert_eq!(operations(&refund)[1..], [format!("{fees} DEBIT {small}"), format!("{shop} DEBIT {large}")]);

        let held = send(&with(&sale, json!({"pending": true}))).await.created();
        let capture = part(&bank, &held, "commit", "10.00").await.expect(201);
        assert_eq!(operations(&capture)[2..], [format!("{fees} CREDIT {small}"), format!("{shop} CREDIT {large}")]);
    }
    bank.installation().verify().await;
}

async fn a_scale_is_set_later_if_the_money_fits(shape: Shape) {
    let bank = Bank::open(shape).await;
    let (there, _replica) = bank.elsewhere(shape).await;
    let dust = there.pay("wallet", "shop", "0.005").await.created();
    assert_says(&set_scale(&bank, 2).await.await.refused(422, "P013"), "99.995 of `wallet`");
    bank.act(&dust, "revert").await.created();

    // Only its payees' legs are too fine, and no balance shows those.
    let sale = split("1", &[("wallet", "1")], &[("shop", "0.875"), ("fees", "0.125")]);
    let hold = there.send(with(&sale, json!({"pending": true}))).await.created();
    assert_says(&set_scale(&bank, 2).await.await.refused(422, "P013"), &format!("0.875 of the open hold {hold}"));
    there.act(&hold, "cancel").await.created();

    // A finer payment and the scale exclude each other, whichever comes first.
    let replies = at_once([set_scale(&bank, 2).await, there.pay("wallet", "shop", "0.001")]).await;
    match [replies[0].status, replies[1].status] {
        [200, 422] => {}
        [422, 201] => _ = bank.act(text(&replies[1].body["id"]), "revert").await.created(),
        statuses => panic!("{statuses:?}"),
    }

    assert_eq!(set_scale(&bank, 2).await.await.expect(200)["scale"], 2);
    for book in [&*bank, &there] {
        bank.refuses(book.pay("wallet", "shop", "0.002"), 422, "P013").await;
    }
    set_scale(&bank, 3).await.await.refused(400, "0053");
    there.pay("wallet", "shop", "0.01").await.created();
    bank.installation().verify().await;
}

async fn an_older_payment_gives_back_whole_units(shape: Shape) {
    let bank = Bank::open(shape).await;
    let pay = |to_shop, to_fees| bank.send(split("1", &[(EXTERNAL, "1")], &[("shop", to_shop), ("fees", to_fees)]));
    let paid = pay("0.875", "0.125").await.created();
    pay("0.125", "0.875").await.created();
    set_scale(&bank, 2).await.await.expect(200);

    assert_says(&bank.refuses(bank.act(&paid, "revert"), 422, "P013").await, "no more than 0.99 can be refunded");
    let refund = part(&bank, &paid, "revert", "0.99").await.expect(201);
    assert_eq!(operations(&refund), ["@external/USD CREDIT 0.99", "fees DEBIT 0.12", "shop DEBIT 0.87"]);
    bank.audit(4).await;

    bank.installation().sql("UPDATE assets SET scaled_after = NULL").await;
    let outcome = bank.installation().run(&["verify"]).await;
    assert!(outcome.stdout.contains("it is finer than its asset's scale"), "{outcome}");
}
