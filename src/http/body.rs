//! Reads request bodies as JSON, within the memory budget, and checks them against their schemas.

use std::marker::PhantomData;

use poem::http::Method;
use poem::{Request, RequestBody};
use poem_openapi::registry::{MetaMediaType, MetaRequest, MetaSchemaRef, Registry};
use poem_openapi::types::ParseFromJSON;
use poem_openapi::{ApiExtractor, ApiExtractorType, ExtractParamOptions};
use serde_json::Value;

use super::{schema, upload};
use crate::error::{Code, Error, Result};
use crate::memory::usage;
use crate::values::json::Exact;

/// This is enough for the most legs that a transaction may have, each with a kilobyte of description and metadata.
pub const BODY_BYTES_MAX: usize = 1 << 20;
/// The limit for a route that takes neither metadata nor a list.
pub const SMALL_BODY_BYTES_MAX: usize = 16 << 10;

/// The memory that parsed JSON takes for each object that has keys, each array that has items, and each further value.
const OBJECT_BYTES: usize = 672;
const ARRAY_BYTES: usize = 144;
const VALUE_BYTES: usize = 128;
/// This is more memory than the parsed JSON of any transaction that is within the limits takes.
const TREE_BYTES_MAX: usize = 176 << 20;

/// In a PATCH, a `""` for this field blanks it. For any other text field, it asks for no change.
const BLANKABLE_FIELD: &str = "doingBusinessAs";

/// A JSON body that has been checked against the schema of `T`.
pub struct Body<T>(pub T);

/// A small body that may be left out.
pub struct Optional<T>(pub T);

/// JSON that should be a `T`, for a route that must see it before it is checked.
pub struct Unchecked<T>(pub Value, pub PhantomData<fn() -> T>);

/// The text of what should be a `T`, for a route that parses it in parts.
pub struct Unparsed<T, const BYTES_MAX: usize>(pub Vec<u8>, PhantomData<fn() -> T>);

/// Implements poem's extractor for a kind of body. The closure makes the value from the body's bytes.
macro_rules! extractor {
    (
        $type:ty, [$($generics:tt)*], required: $required:literal, $bytes_max:expr,
        |$request:ident, $bytes:ident| $make:expr
    ) => {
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
                let $bytes = bytes($request, body, $bytes_max).await?;
                Ok($make)
            }
        }
    };
}

extractor!(Body<T>, [T: ParseFromJSON], required: true, BODY_BYTES_MAX, |request, bytes| {
    let mut json = json(&bytes).await?;
    if request.method() == Method::PATCH {
        remove_empty_texts(&mut json, &T::schema_ref());
    }
    Self(parse_value(json)?)
});
extractor!(Unchecked<T>, [T: ParseFromJSON], required: true, BODY_BYTES_MAX, |request, bytes| {
    Self(json(&bytes).await?, PhantomData)
});
extractor!(Unparsed<T, N>, [T: ParseFromJSON, const N: usize], required: true, N, |request, bytes| {
    Self(bytes, PhantomData)
});
extractor!(Optional<T>, [T: ParseFromJSON + Default], required: false, SMALL_BODY_BYTES_MAX, |request, bytes| {
    Self(if matches!(bytes.trim_ascii(), b"" | b"null") { T::default() } else { parse(&bytes).await? })
});

pub async fn bytes(request: &Request, body: &mut RequestBody, max: usize) -> Result<Vec<u8>> {
    upload::read(request, body.take().map_err(Error::internal)?, max).await
}

pub async fn parse<T: ParseFromJSON>(bytes: &[u8]) -> Result<T> {
    parse_value(json(bytes).await?)
}

pub fn parse_value<T: ParseFromJSON>(json: Value) -> Result<T> {
    check::<T>(&json)?;
    typed(json)
}

pub fn check<T: ParseFromJSON>(json: &Value) -> Result<()> {
    schema::check_body(json, &T::schema_ref())
}

/// Converts JSON that has passed [`check`].
pub fn typed<T: ParseFromJSON>(json: Value) -> Result<T> {
    T::parse_from_json(Some(json)).map_err(|error| Code::InvalidField.because(error.into_message()))
}

/// In a patch, a text field that is empty asks for no change. Any other field is judged as it was sent.
fn remove_empty_texts(patch: &mut Value, schema: &MetaSchemaRef) {
    let Value::Object(fields) = patch else { return };
    fields.retain(|name, value| value != "" || name == BLANKABLE_FIELD || !schema::is_text_field(schema, name));
}

pub async fn json(bytes: &[u8]) -> Result<Value> {
    reserve_tree(tree_bytes(bytes)).await?;
    parse_reserved_json(bytes)
}

/// Estimates the memory that this text would take as a tree of values, without its strings. That can be over a hundred
/// times its length.
pub fn tree_bytes(text: &[u8]) -> usize {
    let mut total = 0;
    let mut bytes = text.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'{' if bytes.as_slice().first() != Some(&b'}') => total += OBJECT_BYTES,
            b'[' => total += ARRAY_BYTES,
            b',' => total += VALUE_BYTES,
            // Skip to the end of the string, past any character that is escaped.
            b'"' => {
                while bytes.find(|byte| matches!(byte, b'"' | b'\\')) == Some(&b'\\') {
                    bytes.next();
                }
            }
            _ => {}
        }
    }
    total
}

pub async fn reserve_tree(bytes: usize) -> Result<()> {
    if bytes > TREE_BYTES_MAX {
        return Err(Code::BodyTooLarge.because("The body has more objects and values than any request can use."));
    }
    usage::reserve(bytes).await
}

/// Parses text for which [`reserve_tree`] has already reserved memory.
pub fn parse_reserved_json(bytes: &[u8]) -> Result<Value> {
    serde_json::from_slice(bytes).map(|Exact(json)| json).map_err(|error| match error.to_string() {
        text if text.starts_with("recursion limit") => Code::TooDeep.because("The body is nested too deeply."),
        text => Code::MalformedBody.because(format!("The body is not JSON: {text}.")),
    })
}
