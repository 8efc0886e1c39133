//! One of everything that a request can name.

use std::collections::BTreeMap;

use harness::client::{Book, Client, Credentials};
use serde_json::json;

use crate::bank::text;

/// By the name of the path parameter.
pub struct Estate(pub BTreeMap<&'static str, String>);

impl Estate {
    /// A new ledger, whose transaction is a hold or else a transfer.
    pub async fn of_tenant(client: &Client, name: &str, is_pending: bool) -> Self {
        let book = Book::open_as(client).await;
        let (alias, payee) = (format!("wallet_{name}"), format!("shop_{name}"));
        let account = book.account(&alias).await;
        book.account(&payee).await;
        book.fund(&alias, 100).await.created();
        let payment = if is_pending { book.hold(&alias, &payee, 5) } else { book.pay(&alias, &payee, 5) };
        let first = async |path: &str| text(&book.get(path).await.expect(200)["items"][0]["id"]).to_owned();
        Self(BTreeMap::from([
            ("transaction_id", payment.await.created()),
            ("asset_id", first("/assets").await),
            ("balance_id", first(&format!("/accounts/{account}/balances")).await),
            ("operation_id", first(&format!("/accounts/{account}/operations")).await),
            ("organization_id", book.organization.clone()),
            ("ledger_id", book.ledger.clone()),
            ("account_id", account),
            ("alias", alias),
            ("payee", payee),
            ("code", "USD".into()),
        ]))
    }

    /// A new tenant with its client.
    pub async fn of_admin(admin: &Client) -> Self {
        let tenant = admin.post("/v1/admin/tenants", json!({"name": fastrand::u64(..).to_string()})).await;
        let Credentials { tenant, client, .. } = Credentials::read(&tenant.expect(201));
        Self(BTreeMap::from([("tenant", tenant), ("client_id", client)]))
    }

    /// Both kinds together, with an asset code that no other ledger has.
    pub async fn of_neighbour(client: &Client, admin: &Client) -> Self {
        let mut estate = Self::of_tenant(client, "theirs", true).await;
        let assets = estate.fill("/v1/organizations/{organization_id}/ledgers/{ledger_id}/assets");
        client.post(&assets, json!({"name": "Euro", "type": "currency", "code": "EUR"})).await.created();
        estate.0.insert("code", "EUR".into());
        estate.0.extend(Self::of_admin(admin).await.0);
        estate
    }

    /// The same names, for things that do not exist.
    pub fn unknown(&self) -> Self {
        let invent = |(index, name): (usize, &&'static str)| match *name {
            "code" => (*name, "JPY".into()),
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
