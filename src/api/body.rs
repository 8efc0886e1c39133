//! Request bodies.

use std::marker::PhantomData;

use poem::error::ReadBodyError;
use poem::http::Method;
use poem::{Request, RequestBody};
use poem_openapi::registry::{MetaMediaType, MetaRequest, MetaSchemaRef, Registry};
use poem_openapi::types::ParseFromJSON;
use poem_openapi::{ApiExtractor, ApiExtractorType, ExtractParamOptions};
use serde_json::Value;

use super::schema;
use crate::error::{Code, Result};
use crate::values::json::Exact;

/// Enough for the most legs that a transaction may have, each with a kilobyte of words.
pub const BODY_BYTES_MAX: usize = 1 << 20;

/// In a PATCH, a `""` for this field blanks it. Any other text that is empty stays as it is.
const BLANKABLE_FIELD: &str = "doingBusinessAs";

pub struct Body<T>(pub T);

/// A body that may be left out.
pub struct Optional<T>(pub T);

/// JSON that should be a `T`, for a route that must see it before it is checked.
pub struct Raw<T, const BYTES_MAX: usize = BODY_BYTES_MAX>(pub Value, pub PhantomData<fn() -> T>);

macro_rules! extractor {
    ($type:ty, [$($generics:tt)*], required: $required:literal, $bytes_max:expr, |$request:pat_param, $bytes:ident| $make:expr) => {
        impl<'a, $($generics)*> ApiExtractor<'a> for $type {
            const TYPES: &'static [ApiExtractorType] = &[ApiExtractorType::RequestObject];
            type ParamType = ();
            type ParamRawType = ();

            fn register(registry: &mut Registry) {
                T::register(registry);
            }

            fn request_meta() -> Option<MetaRequest> {
                let content = vec![MetaMediaType { content_type: "application/json", schema: T::schema_ref() }];
                Some(MetaRequest { description: None, content, required: $required })
            }

            async fn from_request(
                $request: &'a Request,
                body: &mut RequestBody,
                _: ExtractParamOptions<()>,
            ) -> poem::Result<Self> {
                let $bytes = bytes(body, $bytes_max).await?;
                Ok($make)
            }
        }
    };
}

extractor!(Body<T>, [T: ParseFromJSON], required: true, BODY_BYTES_MAX, |request, bytes| {
    let mut json = json(&bytes)?;
    if request.method() == Method::PATCH {
        remove_empty_texts(&mut json, &T::schema_ref());
    }
    Self(parse_value(json)?)
});
extractor!(Raw<T, N>, [T: ParseFromJSON, const N: usize], required: true, N, |_, bytes| {
    Self(json(&bytes)?, PhantomData)
});
extractor!(Optional<T>, [T: ParseFromJSON + Default], required: false, BODY_BYTES_MAX, |_, bytes| {
    Self(if matches!(bytes.trim_ascii(), b"" | b"null") { T::default() } else { parse(&bytes)? })
});

pub(super) async fn bytes(body: &mut RequestBody, max: usize) -> Result<Vec<u8>> {
    let unreadable = |error| match error {
        ReadBodyError::PayloadTooLarge => {
            Code::BodyTooLarge.because(format!("This body may have at most {max} bytes."))
        }
        error => Code::MalformedBody.because(format!("The body could not be read: {error}.")),
    };
    Ok(body.take().map_err(unreadable)?.into_bytes_limit(max).await.map_err(unreadable)?.into())
}

pub(super) fn parse<T: ParseFromJSON>(bytes: &[u8]) -> Result<T> {
    parse_value(json(bytes)?)
}

pub(super) fn parse_value<T: ParseFromJSON>(json: Value) -> Result<T> {
    check::<T>(&json)?;
    typed(json)
}

pub(super) fn check<T: ParseFromJSON>(json: &Value) -> Result<()> {
    schema::check_body(json, &T::schema_ref())
}

/// For JSON that has been checked.
pub(super) fn typed<T: ParseFromJSON>(json: Value) -> Result<T> {
    T::parse_from_json(Some(json)).map_err(|error| Code::InvalidField.because(error.into_message()))
}

/// In a patch, a text field that is empty asks for no change. Any other field is judged as it was sent.
fn remove_empty_texts(patch: &mut Value, schema: &MetaSchemaRef) {
    let Value::Object(fields) = patch else { return };
    fields.retain(|name, value| value != "" || name == BLANKABLE_FIELD || !schema::is_text_field(schema, name));
}

fn json(bytes: &[u8]) -> Result<Value> {
    serde_json::from_slice(bytes).map(|Exact(json)| json).map_err(|error| match error.to_string() {
        text if text.starts_with("recursion limit") => Code::TooDeep.because("The body is nested too deeply."),
        text => Code::MalformedBody.because(format!("The body is not JSON: {text}.")),
    })
}
