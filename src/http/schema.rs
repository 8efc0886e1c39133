//! Checks a body against the schema that the contract publishes for it, so the two cannot differ.

use std::fmt::{self, Display};
use std::sync::OnceLock;

use poem_openapi::OpenApi;
use poem_openapi::registry::{MetaSchema, MetaSchemaRef, Registry};
use serde_json::{Map, Value};
use uuid::Uuid;

use crate::error::{Code, Error, Result};
use crate::values::{Amount, Metadata, Time};

/// The named schemas of all routes.
static SCHEMAS: OnceLock<Registry> = OnceLock::new();

/// The router calls this as it is built, before any body can come.
pub fn learn_schemas<Routes: OpenApi>() {
    SCHEMAS.get_or_init(|| {
        let mut registry = Registry::new();
        Routes::register(&mut registry);
        registry
    });
}

pub fn check_body(json: &Value, schema: &MetaSchemaRef) -> Result<()> {
    check(json, schema, &Path::Root).map_err(|error| Error { code: specific_code(schema, &error), ..error })
}

/// The names of a body's fields.
pub fn fields(body: &MetaSchemaRef) -> Vec<&'static str> {
    resolve(body).properties.iter().map(|(name, _)| *name).collect()
}

pub fn is_text_field(body: &MetaSchemaRef, field: &str) -> bool {
    resolve(body).properties.iter().any(|(name, schema)| *name == field && resolve(schema).ty == "string")
}

/// The schema of a query parameter that is taken, but is left out of the OpenAPI document.
pub fn unpublished() -> MetaSchemaRef {
    MetaSchemaRef::Inline(Box::new(MetaSchema { write_only: true, ..MetaSchema::new("string") }))
}

pub fn is_unpublished(parameter: &MetaSchemaRef) -> bool {
    matches!(parameter, MetaSchemaRef::Inline(schema) if schema.write_only)
}

fn resolve(schema: &MetaSchemaRef) -> &MetaSchema {
    match schema {
        MetaSchemaRef::Inline(schema) => schema,
        MetaSchemaRef::Reference(name) => &SCHEMAS.get().expect("the router has been built").schemas[name],
    }
}

/// Returns the code that Midaz gives for this field, if it has a special one, and otherwise the error's own.
fn specific_code(body: &MetaSchemaRef, error: &Error) -> Code {
    let field = error.field.as_deref().unwrap_or_default();
    let setting = match body {
        MetaSchemaRef::Reference(name) if name == "LedgerSettingsPatch" => Some(field),
        MetaSchemaRef::Reference(name) if name == "NewLedger" => field.strip_prefix("settings."),
        _ => None,
    };
    match (error.code, setting, field) {
        (Code::UnknownField, Some("validateAccountType" | "validateRoutes"), _) => Code::MisplacedSetting,
        (Code::UnknownField, Some(_), _) => Code::UnknownSetting,
        (Code::MalformedBody, Some(setting), _) if setting != "body" => Code::InvalidSetting,
        (Code::UnknownField | Code::MissingField, ..) => error.code,
        (.., "direction") => Code::InvalidDirection,
        (.., "settings.balanceScope" | "settings.overdraftLimit") => Code::InvalidBalanceSettings,
        (.., "operationType") => Code::InvalidRouteType,
        (.., "account.ruleType") => Code::InvalidRuleType,
        (.., "account.validIf") => Code::InvalidRule,
        _ => error.code,
    }
}

/// Where in the body a value is.
enum Path<'a> {
    Root,
    Field(&'a Path<'a>, &'a str),
    Item(&'a Path<'a>, usize),
}

impl Display for Path<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Root => out.write_str("body"),
            Self::Field(Self::Root, name) => write!(out, "{name:.100}"),
            Self::Field(parent, name) => write!(out, "{parent}.{name:.100}"),
            Self::Item(parent, index) => write!(out, "{parent}[{index}]"),
        }
    }
}

fn check(value: &Value, schema: &MetaSchemaRef, path: &Path) -> Result<()> {
    let schema = resolve(schema);
    // poem wraps a reference in `allOf` when it has a description of its own.
    if let Some(referenced) = schema.all_of.first() {
        return check(value, referenced, path);
    }
    match (schema.ty, value) {
        ("object", Value::Object(map)) if schema.additional_properties.is_some() => Metadata::check(map, path),
        ("object", Value::Object(map)) => check_object(map, schema, path),
        ("array", Value::Array(items)) => check_array(items, schema, path),
        ("string", Value::String(text)) => check_text(text, schema, path),
        ("integer", Value::Number(number)) if number.is_i64() => check_range(number.as_f64(), schema, path),
        // A schema without a type takes anything, or one of its alternatives if it has some.
        ("", _) if schema.one_of.is_empty() || schema.one_of.iter().any(|one| check(value, one, path).is_ok()) => {
            Ok(())
        }
        ("", _) => Err(Code::MalformedBody.field(path, "is of the wrong type")),
        ("boolean", Value::Bool(_)) => Ok(()),
        (expected, _) => Err(Code::MalformedBody.field(path, format!("must be a JSON {expected}"))),
    }
}

/// A null is as good as an absent field.
fn check_object(map: &Map<String, Value>, schema: &MetaSchema, path: &Path) -> Result<()> {
    for (name, value) in map.iter().filter(|(_, value)| !value.is_null()) {
        let path = Path::Field(path, name);
        let known = schema.properties.iter().find(|(property, _)| property == name);
        let (_, schema) = known.ok_or_else(|| Code::UnknownField.field(&path, "is not a field of this request"))?;
        check(value, schema, &path)?;
    }
    match schema.required.iter().find(|name| map.get(**name).is_none_or(|value| value.is_null() || value == "")) {
        Some(name) => Err(Code::MissingField.field(Path::Field(path, name), "is required")),
        None => Ok(()),
    }
}

fn check_array(items: &[Value], schema: &MetaSchema, path: &Path) -> Result<()> {
    let min = schema.min_items.unwrap_or(0);
    let max = schema.max_items.unwrap_or(usize::MAX);
    if !(min..=max).contains(&items.len()) {
        return Err(Code::InvalidField.field(path, format!("must have {min} to {max} items")));
    }
    let Some(schema) = &schema.items else { return Ok(()) };
    for (index, item) in items.iter().enumerate() {
        check(item, schema, &Path::Item(path, index))?;
    }
    Ok(())
}

fn check_range(number: Option<f64>, schema: &MetaSchema, path: &Path) -> Result<()> {
    match (schema.minimum, schema.maximum) {
        (Some(min), _) if number < Some(min) => Err(Code::InvalidField.field(path, format!("must be at least {min}"))),
        (_, Some(max)) if number > Some(max) => Err(Code::InvalidField.field(path, format!("must be at most {max}"))),
        _ => Ok(()),
    }
}

fn check_text(text: &str, schema: &MetaSchema, path: &Path) -> Result<()> {
    let malformed = |problem: &dyn Display| Code::MalformedBody.field(path, problem);
    match schema.format {
        Some("decimal") => text.parse::<Amount>().map(drop).map_err(|error| malformed(&error)),
        Some("date-time") => text.parse::<Time>().map(drop).map_err(|error| malformed(&error)),
        Some("uuid") => text.parse::<Uuid>().map(drop).map_err(|_| malformed(&"must be a UUID")),
        _ if text.contains('\0') => Err(Code::InvalidField.field(path, "must not contain NUL")),
        _ if !schema.enum_items.is_empty() && schema.enum_items.iter().all(|word| word != text) => {
            let words = Vec::from_iter(schema.enum_items.iter().filter_map(Value::as_str)).join(", ");
            Err(Code::InvalidField.field(path, format!("must be one of {words}")))
        }
        _ => match schema.max_length.filter(|&max| text.len() > max && text.chars().count() > max) {
            Some(max) => Err(Code::InvalidField.field(path, format!("must be at most {max} characters"))),
            None => Ok(()),
        },
    }
}
