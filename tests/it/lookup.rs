//! Finding and reading what a ledger holds. A balance is named `alias`, or `alias#key` if it is not the default one.

use harness::client::{Client, Request, transfer};
use reqwest::{Method, Url};
use serde_json::{Value, json};

use crate::bank::{column, text, with};

pub fn id(entity: &Value) -> String {
    text(&entity["id"]).to_owned()
}

pub async fn account_id(ledger: &Client, alias: &str) -> String {
    let path = alias.strip_prefix("@external/").map_or(format!("alias/{alias}"), |code| format!("external/{code}"));
    id(&ledger.get(&format!("/accounts/{path}")).await.expect(200))
}

pub async fn account_path(ledger: &Client, alias: &str) -> String {
    format!("/accounts/{}", account_id(ledger, alias).await)
}

fn alias_and_key(name: &str) -> (&str, &str) {
    name.split_once('#').unwrap_or((name, "default"))
}

pub async fn balance(ledger: &Client, name: &str) -> Value {
    let (alias, key) = alias_and_key(name);
    let balances = all(ledger, &format!("/accounts/alias/{alias}/balances")).await;
    balances.into_iter().find(|it| it["key"] == key).unwrap_or_else(|| panic!("there is no balance {name}"))
}

pub async fn balance_path(ledger: &Client, name: &str) -> String {
    format!("/balances/{}", id(&balance(ledger, name).await))
}

/// What is available, on hold and owed, like `"0 20 5"`.
pub async fn figures(ledger: &Client, name: &str) -> String {
    words(&balance(ledger, name).await, "available onHold overdraftUsed")
}

pub async fn add_balance(ledger: &Client, name: &str, fields: Value) -> Request {
    let (alias, key) = alias_and_key(name);
    ledger.post(&format!("{}/balances", account_path(ledger, alias).await), with(&json!({"key": key}), fields))
}

/// Allows a balance to owe up to `limit`, or any amount.
pub async fn lend(ledger: &Client, name: &str, limit: Option<&str>) -> Request {
    let settings = json!({"allowOverdraft": true, "overdraftLimitEnabled": limit.is_some(), "overdraftLimit": limit});
    ledger.patch(&balance_path(ledger, name).await, json!({"settings": settings}))
}

/// The body of a transfer between two balances.
pub fn between(from: &str, to: &str, value: impl ToString) -> Value {
    let [(from, from_key), (to, to_key)] = [from, to].map(alias_and_key);
    with_legs(&transfer(from, to, value), json!({"balanceKey": from_key}), json!({"balanceKey": to_key}))
}

/// A transaction in dollars, turned into one in another asset.
pub fn in_asset(body: &Value, code: &str) -> Value {
    body.to_string().replace("\"USD\"", &format!("\"{code}\"")).parse().expect("JSON")
}

/// A transaction with more fields on its first source and its first destination.
pub fn with_legs(body: &Value, source: Value, destination: Value) -> Value {
    let mut body = body.clone();
    for (pointer, fields) in [("/send/source/from/0", source), ("/send/distribute/to/0", destination)] {
        let leg = body.pointer_mut(pointer).expect("a leg");
        *leg = with(leg, fields);
    }
    body
}

/// Several fields as one line, with `-` for what is absent. `fields` are split at spaces, and at `/` for depth.
pub fn words(value: &Value, fields: &str) -> String {
    let word = |field| match value.pointer(&format!("/{field}")) {
        None | Some(Value::Null) => "-".into(),
        Some(Value::String(text)) => text.clone(),
        Some(other) => other.to_string(),
    };
    fields.split(' ').map(word).collect::<Vec<_>>().join(" ")
}

/// The [`words`] of each element of an array.
#[track_caller]
pub fn lines(array: &Value, fields: &str) -> Vec<String> {
    let array = array.as_array().unwrap_or_else(|| panic!("{array} is not an array"));
    array.iter().map(|element| words(element, fields)).collect()
}

/// `path` with one more query parameter.
pub fn asking(path: &str, name: &str, value: impl ToString) -> String {
    let url = Url::parse_with_params("query:", [(name, value.to_string())]).expect("a URL");
    format!("{path}{}{}", if path.contains('?') { '&' } else { '?' }, url.query().expect("a query"))
}

/// The items of a list, through all its cursors.
pub async fn all(client: &Client, path: &str) -> Vec<Value> {
    let path = asking(path, "limit", 100);
    let (mut items, mut next) = (Vec::new(), Some(path.clone()));
    while let Some(query) = next {
        let page = client.get(&query).await.expect(200);
        items.extend_from_slice(page["items"].as_array().expect("items"));
        next = page["next_cursor"].as_str().filter(|_| page["has_more"] != false).map(|it| asking(&path, "cursor", it));
    }
    items
}

pub async fn ids(client: &Client, path: &str) -> Vec<String> {
    all(client, path).await.iter().map(id).collect()
}

/// The count of the list at `path`, which may have a query.
pub async fn count(client: &Client, path: &str) -> usize {
    let (list, query) = path.split_once('?').unwrap_or((path, ""));
    let reply = client.request(Method::HEAD, &format!("{list}/metrics/count?{query}")).await;
    assert_eq!(reply.status, 204, "{reply}");
    reply.header("X-Total-Count").parse().expect("a count")
}

/// Asserts that pages of two show just these ids, oldest first or newest first, on the way there and back.
pub async fn assert_pages(client: &Client, path: &str, expected: &[String]) {
    for (order, expected) in [("asc", expected.to_vec()), ("desc", expected.iter().rev().cloned().collect())] {
        let query = asking(&asking(path, "limit", 2), "sort_order", order);
        let pages: Vec<_> = expected.chunks(2).collect();
        let mut list = client.get(&query).await.expect(200);
        assert_eq!(column(&list, "id"), pages[0], "{query}");
        let has_cursors = list.get("next_cursor").is_some();
        let there = (1..pages.len()).map(|page| ("next_cursor", page));
        for (cursor, page) in there.chain((0..pages.len() - 1).rev().map(|page| ("prev_cursor", page))) {
            let query = match has_cursors {
                true => asking(&query, "cursor", text(&list[cursor])),
                false => asking(&query, "page", page + 1),
            };
            list = client.get(&query).await.expect(200);
            assert_eq!(column(&list, "id"), pages[page], "{query}");
            let offered = ["prev_cursor", "next_cursor"].map(|cursor| list.get(cursor).is_some());
            assert_eq!(offered, [page > 0, page + 1 < pages.len()].map(|more| more && has_cursors), "{query}");
        }
    }
}
