//! The small types that the API, the rules and the database share.

mod amount;
mod calendar;
pub mod currency;
mod day;
pub mod json;
mod metadata;
mod time;
mod total;

pub use amount::Amount;
pub use calendar::{Calendar, FormerZone, Zone};
pub use day::Day;
pub use metadata::{Metadata, REFERENCE_KEY};
pub use time::{Time, WrittenTime};
pub use total::Total;

/// Lets serde read and write a type as its text, with `#[serde(try_from = "String", into = "String")]`.
macro_rules! text_type {
    ($type:ty) => {
        impl TryFrom<String> for $type {
            type Error = <Self as std::str::FromStr>::Err;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }

        impl From<$type> for String {
            fn from(value: $type) -> Self {
                value.to_string()
            }
        }
    };
}
pub(crate) use text_type;

/// Gives a type that has `Serialize` and `Deserialize` a schema in the API's contract.
///
/// The schema is written out wherever the type is used. With `is_named: true` it is listed once, and referred to.
macro_rules! api_type {
    ($type:ty, $schema:expr) => {
        crate::values::api_type!($type, $schema, is_named: false);
    };
    ($type:ty, $schema:expr, is_named: $is_named:literal) => {
        const _: () = {
            use poem_openapi::registry::{MetaSchema, MetaSchemaRef};
            use poem_openapi::types::{ParseError, ParseFromJSON, ParseResult, ToJSON, Type};

            impl Type for $type {
                const IS_REQUIRED: bool = true;
                type RawValueType = Self;
                type RawElementValueType = Self;

                fn name() -> std::borrow::Cow<'static, str> {
                    stringify!($type).into()
                }

                fn schema_ref() -> MetaSchemaRef {
                    if $is_named {
                        MetaSchemaRef::Reference(Self::name().into())
                    } else {
                        MetaSchemaRef::Inline(Box::new($schema))
                    }
                }

                fn register(registry: &mut poem_openapi::registry::Registry) {
                    if $is_named {
                        registry.create_schema::<Self, _>(Self::name().into(), |_| $schema);
                    }
                }

                fn as_raw_value(&self) -> Option<&Self> {
                    Some(self)
                }

                fn raw_element_iter<'a>(&'a self) -> Box<dyn Iterator<Item = &'a Self> + 'a> {
                    Box::new(std::iter::once(self))
                }
            }

            impl ParseFromJSON for $type {
                fn parse_from_json(value: Option<serde_json::Value>) -> ParseResult<Self> {
                    serde_json::from_value(value.unwrap_or_default()).map_err(ParseError::custom)
                }
            }

            impl ToJSON for $type {
                fn to_json(&self) -> Option<serde_json::Value> {
                    serde_json::to_value(self).ok()
                }
            }
        };
    };
}
pub(crate) use api_type;
