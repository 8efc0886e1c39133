//! Builds query strings for links and for API calls, without empty or repeated parameters.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use poem::http::{Method, StatusCode, Uri};
use serde::Deserialize;

use super::error::{PageError, Result};

/// Query parameters as names and values. If a name is repeated, the last value wins. An empty value is left out.
pub type QueryPairs<'a> = [(&'a str, &'a str)];

/// The part of the OpenAPI document that says which parameters a call may have.
#[derive(Deserialize)]
struct OpenApiDocument {
    /// The operations, keyed by path template and then by lowercase HTTP method.
    paths: BTreeMap<String, BTreeMap<String, Operation>>,
}

#[derive(Deserialize)]
struct Operation {
    #[serde(default)]
    parameters: Vec<Parameter>,
}

#[derive(Deserialize)]
struct Parameter {
    name: String,
    r#in: String,
}

static OPENAPI: LazyLock<OpenApiDocument> =
    LazyLock::new(|| serde_json::from_str(&crate::api::contract()).expect("the contract is an OpenAPI document"));

pub fn append(path: &str, query: &QueryPairs) -> String {
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(effective_parameters(query)).finish();
    if query.is_empty() { path.into() } else { format!("{path}?{query}") }
}

/// Builds the URI of an API call. A parameter that the OpenAPI document does not declare for the operation is a bug in
/// the console. It is an error, because dropping it silently would give a different result from the one asked for.
pub fn api_uri(method: &Method, path: &str, query: &QueryPairs) -> Result<Uri> {
    if let Some(name) = effective_parameters(query).into_keys().find(|name| !is_declared(method, path, name)) {
        let message = format!("The console has no way to ask {path} for `{name}`.");
        return Err(PageError::new(StatusCode::INTERNAL_SERVER_ERROR, message));
    }
    append(path, query).parse().map_err(|error| PageError::new(StatusCode::BAD_REQUEST, error))
}

fn effective_parameters<'a>(query: &QueryPairs<'a>) -> BTreeMap<&'a str, &'a str> {
    let mut parameters = BTreeMap::new();
    parameters.extend(query.iter().copied());
    parameters.retain(|_, value| !value.is_empty());
    parameters
}

fn is_declared(method: &Method, path: &str, name: &str) -> bool {
    // OpenAPI cannot declare a wildcard such as `metadata.*`. The console uses it only on the list of transactions.
    if name.starts_with("metadata.") {
        return path.ends_with("/transactions");
    }
    let method = method.as_str().to_lowercase();
    OPENAPI
        .paths
        .iter()
        .filter(|(template, _)| matches_template(path, template))
        .filter_map(|(_, operations)| operations.get(&method))
        .flat_map(|operation| &operation.parameters)
        .any(|parameter| parameter.r#in == "query" && parameter.name == name)
}

fn matches_template(path: &str, template: &str) -> bool {
    let mut segments = path.split('/').zip(template.split('/'));
    path.matches('/').count() == template.matches('/').count()
        && segments.all(|(segment, expected)| segment == expected || expected.starts_with('{'))
}

#[cfg(test)]
#[test]
fn a_call_has_no_empty_repeated_or_undeclared_parameter() {
    let uri = |list: &str, query: &QueryPairs| {
        let uri = api_uri(&Method::GET, &format!("/v1/organizations/1/ledgers/2/{list}"), query).ok()?;
        Some(uri.query().unwrap_or_default().to_owned())
    };
    let untidy = [("limit", "1"), ("name", ""), ("cursor", ""), ("page", "2"), ("limit", "20")];
    assert_eq!(uri("accounts", &untidy).as_deref(), Some("limit=20&page=2"));
    assert_eq!(uri("transactions", &[("metadata.a", "b&c")]).as_deref(), Some("metadata.a=b%26c"));
    assert_eq!(uri("accounts", &[("cursor", "x")]), None);
    assert_eq!(uri("transactions", &[("page", "2")]), None);
    assert_eq!(uri("reports/trial-balance", &[("as_of", "2024-05-06")]), None);
}
