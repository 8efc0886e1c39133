//! Completes the OpenAPI document with what the shared extractors read, so that routes need not repeat it.

use std::collections::HashMap;

use poem::endpoint::BoxEndpoint;
use poem::http::Method;
use poem_openapi::OpenApi;
use poem_openapi::registry::{MetaApi, MetaOperationParam, MetaParamIn, MetaSchemaRef, Registry};
use poem_openapi::types::Type;
use uuid::Uuid;

pub struct Contract<T>(pub T);

impl<T: OpenApi> OpenApi for Contract<T> {
    fn meta() -> Vec<MetaApi> {
        let mut apis = T::meta();
        for path in apis.iter_mut().flat_map(|api| &mut api.paths) {
            for operation in &mut path.operations {
                let declared = std::mem::take(&mut operation.params).into_iter().flat_map(spread);
                operation.params = path_parameters(&path.path).chain(declared).collect();
            }
        }
        apis
    }

    fn register(registry: &mut Registry) {
        T::register(registry);
    }

    fn add_routes(self, table: &mut HashMap<String, HashMap<Method, BoxEndpoint<'static>>>) {
        self.0.add_routes(table);
    }
}

fn path_parameters(path: &str) -> impl Iterator<Item = MetaOperationParam> {
    path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')).map(|name| {
        let schema = if name.ends_with("_id") { Uuid::schema_ref() } else { String::schema_ref() };
        parameter(name, MetaParamIn::Path, schema)
    })
}

/// An extractor that reads several parameters describes them as the properties of one object.
fn spread(declared: MetaOperationParam) -> Vec<MetaOperationParam> {
    if !declared.schema.is_object() {
        return vec![declared];
    }
    let properties = declared.schema.unwrap_inline().properties.iter();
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
