//! The operations of the OpenAPI document, as requests with `{name}` wherever something of a tenant's goes.

use harness::client::transfer;
use reqwest::Method;
use serde_json::{Value, json};

/// Labels that are kept and never looked up, so that any UUID will do.
const LABELS: [&str; 2] = ["routeId", "externalId"];
const SCRIPT: &str = "(transaction V1 (chart-of-accounts-group-name A) \
    (send USD 1|0 (source (from {alias} :remaining)) (distribute (to {payee} :remaining))))";

pub struct Operation {
    pub method: Method,
    /// With a query, if it needs one or can name something of a tenant's.
    pub path: String,
    /// `None` if it has no `security`.
    pub scope: Option<String>,
    /// A string is a file: one in the DSL, or a bank's statement.
    pub body: Option<Value>,
    /// The fields of the body that take an id.
    pub id_fields: Vec<String>,
}

impl Operation {
    /// The path, a space, and the body if there is one.
    pub fn template(&self) -> String {
        format!("{} {}", self.path, self.body.as_ref().map(Value::to_string).unwrap_or_default())
    }
}

/// `receiver` is the URL that a new webhook calls.
pub fn operations(document: &Value, receiver: &str) -> Vec<Operation> {
    let read = |path: &String, method: &String, operation: &Value| {
        let reference = operation["requestBody"]["content"]["application/json"]["schema"]["$ref"].as_str();
        let schema = reference.and_then(|reference| reference.rsplit('/').next());
        let fields = entries(&document["components"]["schemas"][schema.unwrap_or_default()]["properties"]);
        let id_fields = fields.filter(|(name, field)| field["format"] == "uuid" && !LABELS.contains(&name.as_str()));
        Operation {
            method: method.to_uppercase().parse().expect("a method"),
            path: path.replace("{entity_name}", "account") + query(method, path),
            scope: operation["security"][0]["clientCredentials"][0].as_str().map(String::from),
            body: schema.map(|schema| body(schema, receiver)).or(file(method, path)),
            id_fields: id_fields.map(|(name, _)| name.clone()).collect(),
        }
    };
    let paths = entries(&document["paths"]);
    paths.flat_map(|(path, item)| entries(item).map(move |(method, operation)| read(path, method, operation))).collect()
}

pub fn scopes(document: &Value) -> Vec<&str> {
    let flow = &document["components"]["securitySchemes"]["clientCredentials"]["flows"]["clientCredentials"];
    entries(&flow["scopes"]).map(|(word, _)| word.as_str()).collect()
}

fn file(method: &str, path: &str) -> Option<Value> {
    match (method, path.rsplit('/').next()?) {
        (_, "dsl") => Some(SCRIPT.into()),
        ("post", "bank-statements") => Some("Date,Amount\n2020-02-02,1".into()),
        _ => None,
    }
}

fn query(method: &str, path: &str) -> &'static str {
    match (method, path.rsplit('/').next().unwrap_or_default()) {
        ("get", "history") => "?date=2021-01-01T00:00:00Z",
        ("get", "statement" | "transactions" | "reconciliation") => "?account_id={account_id}",
        ("get", "deliveries") => "?webhook_id={webhook_id}&ledger_id={ledger_id}",
        _ => "",
    }
}

/// A new schema with required fields needs a line here, and fails the control until it has one.
fn body(schema: &str, receiver: &str) -> Value {
    let without = |side: &str| {
        let mut body = transfer("{alias}", "{alias}", 1);
        body["send"].as_object_mut().expect("an object").remove(side);
        body
    };
    match schema {
        "NewOrganization" => {
            json!({"legalName": "A", "legalDocument": "2", "parentOrganizationId": "{organization_id}"})
        }
        "NewLedger" | "NewTenant" | "NewPortfolio" | "NewSegment" => json!({"name": "Second"}),
        "NewAsset" => json!({"name": "Real", "type": "currency", "code": "BRL"}),
        "NewAccount" => json!({"assetCode": "{code}", "type": "deposit", "parentAccountId": "{account_id}"}),
        "NewAccountBatch" => json!({"atomic": true, "accounts": [body("NewAccount", receiver)]}),
        "NewAssetRate" => json!({"from": "USD", "to": "BRL", "rate": 5}),
        "NewAccountType" => json!({"name": "Loan", "keyValue": "loan"}),
        "NewBalance" => json!({"key": "savings"}),
        "NewOperationRoute" => json!({"title": "Out", "operationType": "source"}),
        "NewTransactionRoute" => json!({"title": "Pay", "operationRoutes": ["{operation_route_id}"]}),
        "NewPeriod" => json!({"closedThrough": "2010-01-31"}),
        "NewBankMatch" => json!({"lineIds": ["{bank_line_id}", "{refund_line_id}"]}),
        "BankLinePosting" => json!({"accountAlias": "{payee}"}),
        "NewMetadataIndex" => json!({"metadataKey": "order"}),
        "NewWebhook" => json!({"url": receiver}),
        "NewBatch" => json!({"atomic": true, "transactions": [transfer("{alias}", "{payee}", 1)]}),
        "NewTransaction" => transfer("{alias}", "{payee}", 1),
        "NewInflow" => without("source"),
        "NewOutflow" => without("distribute"),
        _ => json!({}),
    }
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}
