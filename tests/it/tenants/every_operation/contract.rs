//! The operations of the OpenAPI document, as requests with `{name}` wherever something of a tenant's goes.

use harness::client::transfer;
use reqwest::Method;
use serde_json::{Value, json};

/// Labels that are kept and never looked up, so that any UUID will do.
const LABELS: [&str; 1] = ["routeId"];

pub struct Operation {
    pub method: Method,
    pub path: String,
    /// `None` if it has no `security`.
    pub scope: Option<String>,
    pub body: Option<Value>,
    /// The fields of the body that take an id.
    pub id_fields: Vec<String>,
}

pub fn operations(document: &Value) -> Vec<Operation> {
    let read = |path: &String, method: &String, operation: &Value| {
        let reference = operation["requestBody"]["content"]["application/json"]["schema"]["$ref"].as_str();
        let schema = reference.and_then(|reference| reference.rsplit('/').next());
        let fields = entries(&document["components"]["schemas"][schema.unwrap_or_default()]["properties"]);
        let id_fields = fields.filter(|(name, field)| field["format"] == "uuid" && !LABELS.contains(&name.as_str()));
        Operation {
            method: method.to_uppercase().parse().expect("a method"),
            path: path.clone(),
            scope: operation["security"][0]["clientCredentials"][0].as_str().map(String::from),
            body: schema.map(body),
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

/// A new schema with required fields needs a line here, and fails the control until it has one.
fn body(schema: &str) -> Value {
    let without = |side: &str| {
        let mut body = transfer("{alias}", "{alias}", 1);
        body["send"].as_object_mut().expect("an object").remove(side);
        body
    };
    match schema {
        "NewOrganization" => {
            json!({"legalName": "A", "legalDocument": "2", "parentOrganizationId": "{organization_id}"})
        }
        "NewLedger" | "NewTenant" => json!({"name": "Second"}),
        "NewAsset" => json!({"name": "Real", "type": "currency", "code": "BRL"}),
        "NewAccount" => json!({"assetCode": "{code}", "type": "deposit", "parentAccountId": "{account_id}"}),
        "NewTransaction_Transfer" => transfer("{alias}", "{payee}", 1),
        "NewTransaction_Inflow" => without("source"),
        "NewTransaction_Outflow" => without("distribute"),
        _ => json!({}),
    }
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}
