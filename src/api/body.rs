//! Request bodies. Each is checked against the schema that the contract publishes for it, so the two cannot differ.

use std::fmt::{self, Display};
use std::sync::LazyLock;

use poem::error::ReadBodyError;
use poem::{Request, RequestBody};
use poem_openapi::registry::{MetaMediaType, MetaRequest, MetaSchema, MetaSchemaRef, Registry};
use poem_openapi::types::ParseFromJSON;
use poem_openapi::{ApiExtractor, ApiExtractorType, ExtractParamOptions, OpenApi};
use serde_json::{Map, Value};
use uuid::Uuid;

use crate::error::{Code, Error, Result};
use crate::values::{Amount, Metadata, Time};

/// Enough for the most legs that a transaction may have, each with a kilobyte of words.
const BODY_BYTES_MAX: usize = 1 << 20;

static SCHEMAS: LazyLock<Registry> = LazyLock::new(|| {
    let mut registry = Registry::new();
    super::Routes::register(&mut registry);
    registry
});

pub struct Body<T>(pub T);

/// A body, and the same again as JSON without spaces and with its keys sorted.
pub struct Canonical<T>(pub T, pub Vec<u8>);

macro_rules! extractor {
    ($type:ident, |$json:ident| $make:expr) => {
        impl<'a, T: ParseFromJSON> ApiExtractor<'a> for $type<T> {
            const TYPES: &'static [ApiExtractorType] = &[ApiExtractorType::RequestObject];
            type ParamType = ();
            type ParamRawType = ();

            fn register(registry: &mut Registry) {
                T::register(registry);
            }

            fn request_meta() -> Option<MetaRequest> {
                let content = vec![MetaMediaType { content_type: "application/json", schema: T::schema_ref() }];
                Some(MetaRequest { description: None, content, required: true })
            }

            async fn from_request(
                _: &'a Request,
                body: &mut RequestBody,
                _: ExtractParamOptions<()>,
            ) -> poem::Result<Self> {
                let $json = checked(&bytes(body).await?, T::schema_ref())?;
                Ok($make)
            }
        }
    };
}

extractor!(Body, |json| Body(typed(json)?));
extractor!(Canonical, |json| {
    let canonical = serde_json::to_vec(&json).map_err(Error::internal)?;
    Canonical(typed(json)?, canonical)
});

pub(super) async fn bytes(body: &mut RequestBody) -> Result<Vec<u8>> {
    let unreadable = |error| match error {
        ReadBodyError::PayloadTooLarge => {
            Code::BodyTooLarge.because(format!("A body may have at most {BODY_BYTES_MAX} bytes."))
        }
        error => Code::MalformedBody.because(format!("The body could not be read: {error}.")),
    };
    Ok(body.take().map_err(unreadable)?.into_bytes_limit(BODY_BYTES_MAX).await.map_err(unreadable)?.into())
}

pub(super) fn parse<T: ParseFromJSON>(bytes: &[u8]) -> Result<T> {
    typed(checked(bytes, T::schema_ref())?)
}

fn checked(bytes: &[u8], schema: MetaSchemaRef) -> Result<Value> {
    let json = serde_json::from_slice(bytes)
        .map_err(|error| Code::MalformedBody.because(format!("The body is not JSON: {error}.")))?;
    check(&json, &schema, &Path::Root)?;
    Ok(json)
}

fn typed<T: ParseFromJSON>(json: Value) -> Result<T> {
    T::parse_from_json(Some(json)).map_err(|error| Code::InvalidField.because(error.into_message()))
}

/// Where in the body a value is.
enum Path<'a> {
    Root,
    Field(&'a Path<'a>, &'a str),
    Item(&'a Path<'a>, usize),
}

impl Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Root => f.write_str("body"),
            Self::Field(Self::Root, name) => write!(f, "{name:.100}"),
            Self::Field(parent, name) => write!(f, "{parent}.{name:.100}"),
            Self::Item(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}

fn check(value: &Value, schema: &MetaSchemaRef, path: &Path) -> Result<()> {
    let schema = match schema {
        MetaSchemaRef::Inline(schema) => schema,
        MetaSchemaRef::Reference(name) => &SCHEMAS.schemas[name],
    };
    // A reference that has a description of its own.
    if let Some(referenced) = schema.all_of.first() {
        return check(value, referenced, path);
    }
    match (schema.ty, value) {
        ("object", Value::Object(map)) if schema.additional_properties.is_some() => Metadata::check(map, path),
        ("object", Value::Object(map)) => check_object(map, schema, path),
        ("array", Value::Array(items)) => check_array(items, schema, path),
        ("string", Value::String(text)) => check_text(text, schema, path),
        ("integer", Value::Number(number)) if number.is_i64() => Ok(()),
        ("boolean", Value::Bool(_)) => Ok(()),
        (expected, _) => Err(Code::MalformedBody.field(path, format!("must be a JSON {expected}"))),
    }
}

/// A null is as good as an absent field.
fn check_object(map: &Map<String, Value>, schema: &MetaSchema, path: &Path) -> Result<()> {
    for (name, value) in map.iter().filter(|(_, value)| !value.is_null()) {
        let path = Path::Field(path, name);
        let known = schema.properties.iter().find(|property| property.0 == name);
        check(
            value,
            &known.ok_or_else(|| Code::UnknownField.field(&path, "is not a field of this request"))?.1,
            &path,
        )?;
    }
    match schema.required.iter().find(|name| map.get(**name).is_none_or(|value| value.is_null() || value == "")) {
        Some(name) => Err(Code::MissingField.field(Path::Field(path, name), "is required")),
        None => Ok(()),
    }
}

fn check_array(items: &[Value], schema: &MetaSchema, path: &Path) -> Result<()> {
    let (min, max) = (schema.min_items.unwrap_or(0), schema.max_items.unwrap_or(usize::MAX));
    if !(min..=max).contains(&items.len()) {
        return Err(Code::InvalidField.field(path, format!("must have {min} to {max} items")));
    }
    let Some(schema) = &schema.items else { return Ok(()) };
    items.iter().enumerate().try_for_each(|(index, item)| check(item, schema, &Path::Item(path, index)))
}

fn check_text(text: &str, schema: &MetaSchema, path: &Path) -> Result<()> {
    let malformed = |problem: &dyn Display| Code::MalformedBody.field(path, problem);
    match schema.format {
        Some("decimal") => text.parse::<Amount>().map(drop).map_err(|error| malformed(&error)),
        Some("date-time") => text.parse::<Time>().map(drop).map_err(|error| malformed(&error)),
        Some("uuid") => text.parse::<Uuid>().map(drop).map_err(|_| malformed(&"must be a UUID")),
        _ if text.contains('\0') => Err(Code::InvalidField.field(path, "must not contain NUL")),
        _ => match schema.max_length.filter(|&max| text.len() > max && text.chars().count() > max) {
            Some(max) => Err(Code::InvalidField.field(path, format!("must be at most {max} characters"))),
            None => Ok(()),
        },
    }
}
