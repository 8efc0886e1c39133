//! Completes every operation with what all share, so that routes need not repeat it: its guard, and in the OpenAPI
//! document its scope and the parameters that the shared extractors read.

use std::collections::HashMap;
use std::sync::LazyLock;

use poem::EndpointExt;
use poem::endpoint::BoxEndpoint;
use poem::http::Method;
use poem_openapi::OpenApi;
use poem_openapi::registry::{
    MetaApi, MetaOAuthFlow, MetaOAuthFlows, MetaOAuthScope, MetaOperation, MetaOperationParam, MetaParamIn, MetaPath,
    MetaSchemaRef, MetaSecurityScheme, Registry,
};
use poem_openapi::types::Type;
use serde_json::json;
use uuid::Uuid;

use super::transactions::example;
use crate::error::Code;
use crate::http::ParameterNames;
use crate::http::guard::{Guarded, Permission};
use crate::http::query::AllowedParameters;
use crate::http::schema::{is_unpublished, learn_schemas};
use crate::registry::Scopes;

const OAUTH: &str = "clientCredentials";
const BEARER: &str = "bearerToken";

static SCOPE_NAMES: LazyLock<Vec<String>> = LazyLock::new(|| Scopes::words().collect());

static ERROR_CODES_DESCRIPTION: LazyLock<String> = LazyLock::new(|| {
    let mut lines = Vec::new();
    for code in Code::ALL {
        let (status, code, title) = code.describe();
        lines.push(format!("- `{code}` ({status}): {title}"));
    }
    format!("Stable, but more may be added.\n\n{}", lines.join("\n"))
});

/// Wraps the routes `T`, to guard each of them and to complete their OpenAPI document.
pub struct Contract<T>(pub T);

impl<T: OpenApi> OpenApi for Contract<T> {
    fn meta() -> Vec<MetaApi> {
        let mut apis = T::meta();
        for path in apis.iter_mut().flat_map(|api| &mut api.paths) {
            for operation in &mut path.operations {
                let declared = std::mem::take(&mut operation.params)
                    .into_iter()
                    .filter(|parameter| parameter.in_type != MetaParamIn::Path);
                operation.params =
                    path_parameters(&path.path).into_iter().chain(declared.flat_map(expand_parameter)).collect();
                if let Some(scopes) = permission(operation).scopes() {
                    operation.security = vec![
                        [(OAUTH, vec![static_scope_name(&scopes.to_string())])].into(),
                        [(BEARER, Vec::new())].into(),
                    ];
                }
            }
        }
        apis
    }

    fn register(registry: &mut Registry) {
        T::register(registry);
        adapt_for_generators(registry);
        let scopes = SCOPE_NAMES.iter().map(|name| MetaOAuthScope { name, description: None }).collect();
        let flow = MetaOAuthFlow {
            authorization_url: None,
            token_url: Some("/v1/login/oauth/access_token"),
            refresh_url: None,
            scopes,
        };
        let flows =
            MetaOAuthFlows { implicit: None, password: None, client_credentials: Some(flow), authorization_code: None };
        let oauth = MetaSecurityScheme { flows: Some(flows), ..scheme("oauth2", "The built-in issuer.") };
        registry.create_security_scheme(OAUTH, oauth);
        let http = scheme("http", "A token from either issuer. None is needed while authentication is off.");
        let bearer = MetaSecurityScheme { scheme: Some("bearer"), bearer_format: Some("JWT"), ..http };
        registry.create_security_scheme(BEARER, bearer);
    }

    fn add_routes(self, table: &mut HashMap<String, HashMap<Method, BoxEndpoint<'static>>>) {
        learn_schemas::<T>();
        let paths: Vec<_> = T::meta().into_iter().flat_map(|api| api.paths).collect();
        let mut unguarded = HashMap::new();
        self.0.add_routes(&mut unguarded);
        for (route, endpoints) in unguarded {
            let guarded = endpoints.into_iter().map(|(method, endpoint)| {
                let (path, operation) =
                    find_operation(&paths, &route, &method).expect("every route is in the contract");
                let guarded = Guarded {
                    permission: permission(operation),
                    operation_id: operation.operation_id.unwrap_or_default(),
                    path_parameters: ParameterNames::of(&path.path),
                    query: AllowedParameters::of(operation),
                    endpoint,
                };
                (method, guarded.boxed())
            });
            let endpoints = guarded.collect();
            table.insert(route, endpoints);
        }
    }
}

/// Finds the description of the operation that the router serves at `route`.
fn find_operation<'a>(
    paths: &'a [MetaPath],
    route: &str,
    method: &Method,
) -> Option<(&'a MetaPath, &'a MetaOperation)> {
    for path in paths.iter().filter(|path| fixed_parts(&path.path).eq(fixed_parts(route))) {
        if let Some(operation) = path.operations.iter().find(|operation| operation.method == method) {
            return Some((path, operation));
        }
    }
    None
}

/// Leaves out what generators of clients stumble on, and adds what their users look for.
fn adapt_for_generators(registry: &mut Registry) {
    let examples = [
        ("NewAsset", json!({"name": "US dollar", "type": "currency", "code": "USD", "scale": 2})),
        ("NewAccount", json!({"alias": "@wallet", "assetCode": "USD", "type": "deposit"})),
        ("NewTransaction_Transfer", example()),
        ("NewBatch", json!({"atomic": true, "transactions": [example()]})),
    ];
    for (name, schema) in &mut registry.schemas {
        schema.title = None;
        schema.example = examples.iter().find(|(schema_name, _)| schema_name == name).map(|(_, json)| json.clone());
        // A token repeats some fields in camel case for Midaz's SDKs. They are left out, because in a generated Go
        // client both spellings would get the same name.
        let is_shown = |field: &str| name != "Token" || !field.contains(char::is_uppercase);
        schema.properties.retain(|(field, _)| is_shown(field));
        schema.required.retain(|field| is_shown(field));
        for (field, property) in &mut schema.properties {
            if let MetaSchemaRef::Inline(property) = property {
                property.all_of.truncate(1);
                property.title = None;
                if (name.as_str(), *field) == ("Error", "code") {
                    property.description = Some(&ERROR_CODES_DESCRIPTION);
                }
            }
        }
    }
}

/// Gives the schemas of generic types readable names, such as `NewInflow` for `NewTransaction_Inflow`.
pub fn rename_generics(document: &str) -> String {
    let mut text = document.to_owned();
    for (suffix, name) in [("_Transfer", "NewTransaction"), ("_Inflow", "NewInflow"), ("_Outflow", "NewOutflow")] {
        text = text.replace(&format!("NewTransaction{suffix}"), name);
    }
    // `Page_Account"` becomes `AccountPage"`.
    let mut parts = text.split("Page_");
    let mut renamed = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        renamed += &part.replacen('"', "Page\"", 1);
    }
    renamed
}

fn permission(operation: &MetaOperation) -> Permission {
    Permission::of(operation.tags.first().expect("every operation has a tag"), &operation.method)
}

/// Returns a path's segments with `None` for each variable, since the router and the document spell those differently.
fn fixed_parts(path: &str) -> impl Iterator<Item = Option<&str>> {
    path.split('/').map(|part| Some(part).filter(|part| !part.starts_with([':', '{'])))
}

/// Returns the same name with the `'static` lifetime that poem's registry requires.
fn static_scope_name(scope: &str) -> &'static str {
    SCOPE_NAMES.iter().find(|name| *name == scope).expect("an operation needs one scope")
}

fn scheme(ty: &'static str, description: &'static str) -> MetaSecurityScheme {
    let description = Some(description);
    MetaSecurityScheme {
        ty,
        description,
        name: None,
        key_in: None,
        scheme: None,
        bearer_format: None,
        flows: None,
        openid_connect_url: None,
    }
}

fn path_parameters(path: &str) -> Vec<MetaOperationParam> {
    let described = |name: &str| {
        let schema = if name.ends_with("_id") { Uuid::schema_ref() } else { String::schema_ref() };
        parameter(name, MetaParamIn::Path, schema)
    };
    ParameterNames::of(path).iter().map(described).collect()
}

/// An extractor that reads several parameters describes them as the properties of one object.
fn expand_parameter(declared: MetaOperationParam) -> Vec<MetaOperationParam> {
    if !declared.schema.is_object() {
        return vec![declared];
    }
    let properties = declared.schema.unwrap_inline().properties.iter().filter(|(_, schema)| !is_unpublished(schema));
    properties.map(|(name, schema)| parameter(name, declared.in_type, schema.clone())).collect()
}

fn parameter(name: &str, in_type: MetaParamIn, mut schema: MetaSchemaRef) -> MetaOperationParam {
    let description = match &mut schema {
        MetaSchemaRef::Inline(schema) => schema.description.take().map(String::from),
        MetaSchemaRef::Reference(_) => None,
    };
    let required = in_type == MetaParamIn::Path;
    MetaOperationParam {
        name: name.into(),
        schema,
        in_type,
        description,
        required,
        deprecated: false,
        explode: true,
        style: None,
    }
}
