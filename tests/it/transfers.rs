//! Moving money at once: transfers, inflows, outflows and splits.

use harness::client::{EXTERNAL, split, transfer};
use harness::server::Shape;
use serde_json::json;

use crate::bank::{Bank, assert_includes, at_once, operations, stored, tally, text, with};

on_shapes!(all:
    a_transfer_moves_money_and_keeps_its_details,
    money_enters_and_leaves_through_the_external_account,
    splits_are_exact,
    a_transaction_date_backdates_the_record_only,
    long_amounts_are_exact,
    a_refused_transfer_moves_nothing,
    parallel_debits_stop_at_zero,
);

async fn a_transfer_moves_money_and_keeps_its_details(shape: Shape) {
    let bank = Bank::open(shape).await;
    let details = json!({"description": "Café", "chartOfAccountsGroupName": "SALES", "metadata": {"table": 4}});
    let leg_details = json!({"description": "Card", "chartOfAccounts": "2100", "metadata": {"last4": "0042"}});
    let mut body = with(&transfer("wallet", "shop", "12.50"), details.clone());
    let source = &mut body["send"]["source"]["from"][0];
    *source = with(source, leg_details.clone());

    let answer = bank.send(body).await.expect(201);
    assert_eq!(answer["status"]["code"], "CREATED");
    assert_eq!(bank.funds().await, ["87.5", "12.5", "0"]);
    if shape != Shape::Async {
        assert_eq!(bank.installation().sql("SELECT count(*) FROM postings").await, "2", "201 follows the commit");
    }

    let record = stored(&bank, text(&answer["id"])).await;
    assert_eq!(record["status"]["code"], "APPROVED");
    assert_eq!(record["operations"], answer["operations"]);
    let summary = json!({"amount": "12.5", "assetCode": "USD", "source": ["wallet"], "destination": ["shop"]});
    for transaction in [&answer, &record] {
        assert_includes(transaction, &with(&summary, details.clone()));
        assert_eq!(operations(transaction), ["shop CREDIT 12.5", "wallet DEBIT 12.5"]);
    }
    let (credit, debit) = (&record["operations"][0], &record["operations"][1]);
    let change =
        json!({"balance": {"available": "100", "version": 1}, "balanceAfter": {"available": "87.5", "version": 2}});
    assert_includes(debit, &with(&change, leg_details));
    assert_includes(credit, &json!({"description": "Café", "direction": "credit"}));

    let balance = bank.get(&format!("/balances/{}", text(&debit["balanceId"]))).await.expect(200);
    assert_includes(&balance, &json!({"alias": "wallet", "available": "87.5", "version": 2}));
    bank.audit(2).await;
}

async fn money_enters_and_leaves_through_the_external_account(shape: Shape) {
    let bank = Bank::open(shape).await;
    let body = transfer("wallet", "shop", 30);
    for (route, implied, expected, outside) in [
        ("/transactions/inflow", "source", ["@external/USD DEBIT 30", "shop CREDIT 30"], "130"),
        ("/transactions/outflow", "distribute", ["@external/USD CREDIT 30", "wallet DEBIT 30"], "100"),
    ] {
        bank.refuses(bank.post(route, &body), 400, "0053").await;
        let mut one_sided = body.clone();
        one_sided["send"].as_object_mut().expect("an object").remove(implied);
        assert_eq!(operations(&bank.post(route, one_sided).await.expect(201)), expected);
        assert_eq!(bank.available(EXTERNAL).await, outside);
    }
    assert_eq!(bank.funds().await, ["70", "30", "0"]);
}

async fn splits_are_exact(shape: Shape) {
    let bank = Bank::open(shape).await;
    for (value, shop, fees, expected) in [
        ("20", "19.25", "0.75", ["0.75", "19.25"]),
        ("0.07", "97%", "3%", ["0.0021", "0.0679"]),
        ("9.99", "85%", "remaining", ["1.4985", "8.4915"]),
        ("4", "1", "remaining", ["3", "1"]),
    ] {
        let paid = bank.send(split(value, &[("wallet", "100%")], &[("shop", shop), ("fees", fees)])).await.created();
        let [fees, shop] = expected;
        let expected = [format!("fees CREDIT {fees}"), format!("shop CREDIT {shop}"), format!("wallet DEBIT {value}")];
        assert_eq!(operations(&stored(&bank, &paid).await), expected);
    }
    assert_eq!(bank.funds().await, ["65.94", "28.8094", "5.2506"]);

    let mut nested = split("8", &[("shop", "50%"), ("fees", "remaining")], &[("wallet", "8")]);
    nested["send"]["source"]["from"][0]["share"]["percentageOfPercentage"] = 75.into();
    assert_eq!(operations(&bank.send(nested).await.expect(201)), ["fees DEBIT 5", "shop DEBIT 3", "wallet CREDIT 8"]);

    let widest = bank.send(split("9.99", &[("wallet", "9.99")], &[("shop", "0.01"); 999])).await.created();
    assert_eq!(operations(&stored(&bank, &widest).await).len(), 1000);
    assert_eq!(bank.funds().await, ["63.95", "35.7994", "0.2506"]);
    bank.audit(7).await;
}

async fn a_transaction_date_backdates_the_record_only(shape: Shape) {
    let bank = Bank::open(shape).await;
    let dated = |date: &str| with(&transfer("wallet", "shop", 1), json!({"transactionDate": date}));
    for (date, expected) in [
        ("2023-11-30T21:15:00-03:00", "2023-12-01T00:15:00"),
        ("2023-11-30T21:15:00", "2023-11-30T21:15:00"),
        ("2023-11-30", "2023-11-30T00:00:00"),
    ] {
        let record = stored(&bank, &bank.send(dated(date)).await.created()).await;
        for item in [&record, &record["operations"][0], &record["operations"][1]] {
            assert!(text(&item["createdAt"]).starts_with(expected), "{date} became {}", item["createdAt"]);
        }
    }
    assert_eq!(bank.funds().await, ["97", "3", "0"]);
    bank.refuses(bank.send(dated("2200-01-01")), 400, "0121").await;
    bank.refuses(bank.send(with(&dated("2023-11-30"), json!({"pending": true}))), 400, "0122").await;
    bank.audit(4).await;
}

async fn long_amounts_are_exact(shape: Shape) {
    let mut bank = Bank::open(shape).await;
    let whole = "1234567890".repeat(4);
    let [amount, more] = ["1", "2"].map(|last| format!("{whole}.{}{last}", "7".repeat(23)));
    let dust = format!("0.{}1", "0".repeat(23));

    let funding = bank.fund("shop", &amount).await.created();
    assert_eq!(stored(&bank, &funding).await["amount"], amount);
    bank.refuses(bank.pay("shop", "fees", &more), 422, "0018").await;
    bank.fund("shop", &dust).await.created();

    bank.server.restart().await;
    assert_eq!(bank.available("shop").await, more);
    bank.pay("shop", "fees", &amount).await.created();
    assert_eq!(bank.funds().await, ["100", &dust, &amount]);

    // A sum past the limit of 45 digits is refused, where a narrower type would wrap or round.
    bank.refuses(bank.fund("fees", "9".repeat(45)), 422, "P002").await;
    bank.audit(4).await;
}

async fn a_refused_transfer_moves_nothing(shape: Shape) {
    let bank = Bank::open(shape).await;
    bank.post("/assets", json!({"name": "Euro", "type": "currency", "code": "EUR"})).await.created();
    bank.post("/accounts", json!({"assetCode": "EUR", "type": "deposit", "alias": "euros"})).await.created();
    let to = |legs: &[(&str, &str)]| split("10", &[("wallet", "10")], legs);
    let with_leg = |changes| {
        let mut body = transfer("wallet", "shop", 10);
        let leg = &mut body["send"]["distribute"]["to"][0];
        *leg = with(leg, changes);
        body
    };
    for (body, status, code) in [
        (transfer("wallet", "shop", "100.000001"), 422, "0018"),
        (split("10", &[("wallet", "9"), ("fees", "1")], &[("shop", "10")]), 422, "0018"),
        (split("102", &[("wallet", "51"), ("wallet", "51")], &[("shop", "102")]), 422, "0018"),
        (transfer("wallet", "stranger", 1), 422, "0019"),
        (with_leg(json!({"balanceKey": "savings"})), 422, "0019"),
        (transfer("wallet", "wallet", 1), 400, "0090"),
        (transfer("wallet", "shop", 0), 422, "0125"),
        (transfer("wallet", "shop", -5), 422, "0125"),
        (to(&[("shop", "12"), ("wallet", "-2")]), 422, "0125"),
        (to(&[("shop", "120%"), ("wallet", "-20%")]), 422, "0125"),
        (to(&[("shop", "10.01")]), 400, "0073"),
        (to(&[("shop", "70%"), ("fees", "29%")]), 400, "0073"),
        (to(&[("shop", "11"), ("fees", "remaining")]), 400, "0073"),
        (with_leg(json!({"share": {"percentage": 100}})), 400, "0072"),
        (to(&[("shop", "5"), ("euros", "5")]), 404, "0034"),
        (with_leg(json!({"amount": {"asset": "EUR", "value": "10"}})), 404, "0034"),
    ] {
        let error = bank.refuses(bank.send(body), status, code).await;
        assert_eq!(error["message"].to_string().contains("insufficient funds"), code == "0018", "{error}");
    }
    bank.audit(1).await;
}

async fn parallel_debits_stop_at_zero(shape: Shape) {
    let bank = Bank::open(shape).await;
    let replies = at_once((0..60).map(|key| bank.pay("wallet", "shop", 3).key(key))).await;
    assert_eq!(tally(&replies), ["33 x 201", "27 x 422 0018"]);
    assert_eq!(bank.funds().await, ["1", "99", "0"]);
    bank.audit(34).await;
}
