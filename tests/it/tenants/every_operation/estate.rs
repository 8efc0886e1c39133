//! One of everything that a request can name.

use std::collections::BTreeMap;

use harness::client::{Book, Client, Credentials, EXTERNAL, eventually, transfer};
use harness::receiver::Receiver;
use reqwest::Method;
use serde_json::json;

use super::contract::Operation;
use crate::bank::{text, with};
use crate::lookup::{id, ids};

/// By the name of the path parameter.
pub struct Estate(pub BTreeMap<&'static str, String>);

impl Estate {
    /// A new ledger with what one operation needs, or else with everything. What is to be deleted has no money.
    pub async fn of_tenant(client: &Client, name: &str, receiver: &Receiver, operation: Option<&Operation>) -> Self {
        let book = Book::open_as(client).await;
        let (alias, payee) = (format!("wallet_{name}"), format!("shop_{name}"));
        let needs = |place: &str| operation.is_none_or(|it| it.template().contains(&format!("{{{place}}}")));
        let first = async |path: String| text(&book.get(&path).await.expect(200)["items"][0]["id"]).to_owned();
        let account = book.account(&alias).await;
        let mut places = BTreeMap::from([("balance_id", first(format!("/accounts/{account}/balances")).await)]);
        if operation.is_none_or(|it| it.method != Method::DELETE) {
            book.account(&payee).await;
            book.send(with(&transfer(EXTERNAL, &alias, 100), json!({"transactionDate": "2020-01-01"}))).await.created();
        }
        if needs("transaction_id") || needs("operation_id") {
            let is_pending = operation.is_none_or(|it| !it.path.ends_with("/revert"));
            let payment =
                book.send(with(&transfer(&alias, &payee, 5), json!({"pending": is_pending}))).await.expect(201);
            places.extend([("transaction_id", id(&payment)), ("operation_id", id(&payment["operations"][0]))]);
        }

        // Only the neighbour has euros, so that the code tells of a leak.
        let code = if name == "theirs" { "EUR" } else { "USD" };
        let route = json!({"title": "Both ways", "operationType": "bidirectional"});
        for (place, path, body) in [
            ("asset_id", "/assets", json!({"name": "Spare", "type": "others", "code": code.replace("USD", "GOLD")})),
            ("portfolio_id", "/portfolios", json!({"name": "Retail"})),
            ("segment_id", "/segments", json!({"name": "North"})),
            ("account_type_id", "/account-types", json!({"name": "Card", "keyValue": "card"})),
            ("operation_route_id", "/operation-routes", route.clone()),
            ("period_id", "/periods", json!({"closedThrough": "2009-12-31"})),
        ] {
            if needs(place) {
                places.insert(place, book.post(path, body).await.created());
            }
        }
        if needs("transaction_route_id") {
            let body =
                json!({"title": "Pay", "operationRoutes": [book.post("/operation-routes", route).await.created()]});
            places.insert("transaction_route_id", book.post("/transaction-routes", body).await.created());
        }
        if operation.is_none_or(|it| it.path.contains("/bank-")) {
            let file = "Date,Amount\n2020-01-05,-2\n2020-01-05,2\n2020-01-05,-3\n2020-01-05,3";
            let upload = book.post(&format!("/accounts/{account}/bank-statements"), file).await.expect(201);
            let lines = ids(&book, &format!("/accounts/{account}/bank-lines")).await;
            let matched = book.post(&format!("/accounts/{account}/bank-matches"), json!({"lineIds": lines[2..]})).await;
            places.insert("bank_statement_id", text(&upload["statementId"]).into());
            places.insert("bank_match_id", matched.created());
            places.extend([("bank_line_id", lines[0].clone()), ("refund_line_id", lines[1].clone())]);
        }
        if needs("external_id") {
            let rate = book.put("/asset-rates", json!({"from": code, "to": "CHF", "rate": 1})).await.expect(201);
            places.insert("external_id", text(&rate["externalId"]).into());
        }
        if needs("index_key") {
            let key = format!("key{}", fastrand::u64(..));
            client
                .post("/v1/settings/metadata-indexes/entities/account", json!({"metadataKey": key}))
                .await
                .expect(201);
            places.insert("index_key", key);
        }
        if needs("webhook_id") || needs("delivery_id") {
            let webhook = json!({"url": receiver.url(), "eventTypes": ["message"]});
            let webhook = client.post("/v1/webhooks", webhook).await.created();
            let path = format!("/v1/deliveries?webhook_id={webhook}");
            let delivery = eventually("the webhook has a delivery", async || ids(client, &path).await.pop()).await;
            places.extend([("webhook_id", webhook), ("delivery_id", delivery)]);
        }
        places.extend([("organization_id", book.organization), ("ledger_id", book.ledger), ("account_id", account)]);
        places.extend([("alias", alias), ("payee", payee), ("code", code.into()), ("asset_code", code.into())]);
        Self(places)
    }

    /// A new tenant with its client.
    pub async fn of_admin(admin: &Client) -> Self {
        let tenant = admin.post("/v1/admin/tenants", json!({"name": fastrand::u64(..).to_string()})).await;
        let Credentials { tenant, client, .. } = Credentials::read(&tenant.expect(201));
        Self(BTreeMap::from([("tenant", tenant), ("client_id", client)]))
    }

    /// Both kinds together.
    pub async fn of_neighbour(client: &Client, admin: &Client, receiver: &Receiver) -> Self {
        let mut estate = Self::of_tenant(client, "theirs", receiver, None).await;
        estate.0.extend(Self::of_admin(admin).await.0);
        estate
    }

    /// The same names, for things that do not exist.
    pub fn unknown(&self) -> Self {
        let invent = |(index, name): (usize, &&'static str)| match *name {
            "code" | "asset_code" => (*name, "JPY".into()),
            "alias" | "payee" => (*name, format!("{name}_nobody")),
            _ => (*name, format!("01900000-0000-7000-8000-{index:08}0000")),
        };
        Self(self.0.keys().enumerate().map(invent).collect())
    }

    pub fn fill(&self, template: &str) -> String {
        self.0.iter().fold(template.into(), |text, (name, value)| text.replace(&format!("{{{name}}}"), value))
    }

    /// The reverse of [`fill`](Self::fill).
    pub fn blank(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, (name, value)| text.replace(value, &format!("{{{name}}}")))
    }
}
