//! Bad input gets a 4xx in the one error shape, names the field and changes nothing.

use harness::client::{split, transfer};
use harness::server::Shape;
use reqwest::Method;
use serde_json::{Value, json};

use crate::bank::{Bank, with};

on_shapes!(all: bad_fields_are_named, unreadable_bodies_are_refused, nul_is_refused_everywhere);

/// A valid payment with the value at a JSON pointer replaced or added.
fn payment_with(pointer: &str, value: Value) -> Value {
    let mut body = transfer("wallet", "shop", 1);
    let (parent, name) = pointer.rsplit_once('/').expect("a pointer");
    body.pointer_mut(parent).expect("a part of the body")[name] = value;
    body
}

#[track_caller]
fn assert_names(error: &Value, field: &str) {
    let named = error["fields"].as_object().is_some_and(|fields| fields.keys().any(|name| name.contains(field)));
    assert!(named, "{error} does not name {field}");
}

async fn bad_fields_are_named(shape: Shape) {
    let bank = Bank::open(shape).await;
    let many_keys: Value = (0..101).map(|n| (n.to_string(), n)).collect();
    for (pointer, value, code) in [
        ("/memo", json!("unknown"), "0053"),
        ("/send/source/from/0/memo", json!("unknown"), "0053"),
        ("/send/asset", json!(""), "0009"),
        ("/send/source/from", json!([]), "0047"),
        ("/send/source/from/0/accountAlias", json!(""), "0009"),
        ("/send", json!("everything"), "0094"),
        ("/pending", json!(1), "0094"),
        ("/description", json!(["a list"]), "0094"),
        ("/transactionDate", json!("yesterday"), "0094"),
        ("/description", json!("d".repeat(257)), "0047"),
        ("/metadata", json!({"k".repeat(101): 1}), "0050"),
        ("/metadata", json!({"note": "v".repeat(2001)}), "0051"),
        ("/metadata", json!({"outer": {"inner": 1}}), "0067"),
        ("/metadata", many_keys, "0145"),
    ] {
        let error = bank.refuses(bank.send(payment_with(pointer, value)), 400, code).await;
        assert_names(&error, pointer.rsplit('/').next().expect("a name"));
    }

    let (too_large, too_fine) = ("1".repeat(46), format!("0.{}", "1".repeat(31)));
    let texts = ["1e2", "1E-2", "1e999999999", "0x1", "1,00", "1.0.0", "1 ", "Infinity", "١", &too_large, &too_fine];
    for amount in texts.map(Value::from).into_iter().chain([json!(1), json!(0.1), json!(false)]) {
        for pointer in ["/send/value", "/send/distribute/to/0/amount/value"] {
            assert_names(&bank.refuses(bank.send(payment_with(pointer, amount.clone())), 400, "0094").await, "value");
        }
    }

    assert_names(&bank.refuses(bank.send(json!({})), 400, "0009").await, "send");
    let too_many_legs = split("10", &[("wallet", "10")], &[("shop", "0.01"); 1000]);
    assert_names(&bank.refuses(bank.send(too_many_legs), 400, "0047").await, "send");
    let long_key = bank.pay("wallet", "shop", 1).key("k".repeat(256));
    assert_names(&bank.refuses(long_key, 400, "0047").await, "X-Idempotency");

    let at_the_limits = json!({"description": "d".repeat(256), "metadata": {"k".repeat(100): "v".repeat(2000)}});
    bank.send(with(&transfer("wallet", "shop", 1), at_the_limits)).key("k".repeat(255)).await.created();
    bank.audit(2).await;
}

async fn unreadable_bodies_are_refused(shape: Shape) {
    let bank = Bank::open(shape).await;
    let valid = transfer("wallet", "shop", 1).to_string();
    let nested = format!(r#"{{"metadata":{}1{}}}"#, r#"{"a":"#.repeat(50_000), "}".repeat(50_000));
    let unreadable: [Vec<u8>; _] = [
        "".into(),
        "null".into(),
        b"{\"description\":\"\xff\"}".into(),
        valid[..valid.len() - 1].into(),
        valid.repeat(2).into(),
    ];
    let oversized = valid.clone() + &" ".repeat((1 << 20) + 1 - valid.len());
    let before = bank.snapshot().await;
    for path in ["/transactions/json", "/accounts"] {
        for body in &unreadable {
            bank.request(Method::POST, path).body(body.clone()).await.refused(400, "0094");
        }
        for body in [&nested, &"[".repeat(200_000)] {
            bank.post(path, body).await.refused(400, "0144");
        }
        bank.post(path, &oversized).await.refused(413, "P413");
    }
    assert_eq!(bank.snapshot().await, before);
    bank.audit(1).await;
}

async fn nul_is_refused_everywhere(shape: Shape) {
    let bank = Bank::open(shape).await;
    for (pointer, value, field) in [
        ("/description", json!("a\0z"), "description"),
        ("/metadata", json!({"note": "a\0z"}), "metadata"),
        ("/metadata", json!({"a\0z": "note"}), "metadata"),
        ("/send/source/from/0/accountAlias", json!("wallet\0"), "accountAlias"),
    ] {
        assert_names(&bank.refuses(bank.send(payment_with(pointer, value)), 400, "0047").await, field);
    }

    let account = json!({"assetCode": "USD", "type": "deposit", "alias": "vault", "name": "a\0z"});
    assert_names(&bank.post("/accounts", account).await.refused(400, "0047"), "name");
    bank.get("/accounts/alias/vault").await.refused(404, "0085");

    for (path, name) in [("/accounts", "alias"), ("/transactions", "metadata.note"), ("/balances", "unheard_of")] {
        assert_names(&bank.get(&format!("{path}?{name}=a%00z")).await.refused(400, "0082"), name);
    }
    let in_a_path = bank.get("/accounts/alias/a%00z").await;
    assert!(in_a_path.is_error() && (400..500).contains(&in_a_path.status), "{in_a_path}");
}
