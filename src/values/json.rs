//! JSON that a client chose, read and written with every key as it is.
//!
//! serde_json passes long numbers and raw text around as objects with a key that starts `$serde_json::private::`. Its
//! `Value` therefore misreads a client's object that has such a key, and its `RawValue` refuses one. Wherever JSON may
//! contain metadata or a payload, read it as an [`Exact`] and keep it as a [`Text`].

use std::fmt;

use serde::de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::ser::{self, SerializeStruct};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

/// Any JSON value. Its numbers have all their digits.
pub struct Exact(pub Value);

impl<'de> Deserialize<'de> for Exact {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor).map(Self)
    }
}

/// Reads an object as [`Exact`] does, for serde's `deserialize_with`.
pub fn exact_object<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Map<String, Value>, D::Error> {
    match Exact::deserialize(deserializer)? {
        Exact(Value::Object(object)) => Ok(object),
        _ => Err(de::Error::custom("expected an object")),
    }
}

struct ValueVisitor;

/// Defines the visitor's methods for the values that contain no others.
macro_rules! visit_scalars {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any JSON value")
    }

    visit_scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_str(&str));
    // These come only from a `Value`, and only if they keep the number's digits.
    visit_scalars!(visit_i128(i128), visit_u128(u128), visit_f64(f64));

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut array = Vec::new();
        while let Some(Exact(item)) = items.next_element()? {
            array.push(item);
        }
        Ok(Value::Array(array))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some(key) = entries.next_key()? {
            match key {
                Key::Written(key) => object.insert(key, entries.next_value::<Exact>()?.0),
                Key::NumberMark => {
                    let digits: String = entries.next_value()?;
                    return digits.parse().map(Value::Number).map_err(de::Error::custom);
                }
            };
        }
        Ok(Value::Object(object))
    }
}

enum Key {
    /// A key that is really in the JSON.
    Written(String),
    /// The one key of the object that serde_json makes up to hand over a number's digits.
    NumberMark,
}

/// Both kinds of key may have the same text, so they are told apart by how they deserialize. When an option is asked
/// for, a written key calls `visit_some`, while the number mark calls `visit_str` whatever is asked for.
impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_option(KeyVisitor)
    }
}

struct KeyVisitor;

impl<'de> Visitor<'de> for KeyVisitor {
    type Value = Key;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_some<D: Deserializer<'de>>(self, key: D) -> Result<Key, D::Error> {
        String::deserialize(key).map(Key::Written)
    }

    fn visit_str<E>(self, _: &str) -> Result<Key, E> {
        Ok(Key::NumberMark)
    }
}

/// A JSON value that has been written already, and goes into a larger one without being read again.
pub struct Text(String);

impl Text {
    pub fn of(value: &impl Serialize) -> serde_json::Result<Self> {
        // This has room for an ordinary transaction. Growing to its size would copy it five times.
        let mut bytes = Vec::with_capacity(3072);
        serde_json::to_writer(&mut bytes, value)?;
        bytes.shrink_to_fit();
        String::from_utf8(bytes).map(Self).map_err(ser::Error::custom)
    }

    /// Fails unless the text is JSON.
    pub fn checked(text: String) -> serde_json::Result<Self> {
        serde_json::from_str::<IgnoredAny>(&text)?;
        Ok(Self(text))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // serde_json copies the field of a struct with this name as it is. That is how a `RawValue` is written, but a
        // real one cannot be used here, since it refuses JSON that has this name as a key.
        const RAW: &str = "$serde_json::private::RawValue";
        let mut raw = serializer.serialize_struct(RAW, 1)?;
        raw.serialize_field(RAW, &self.0)?;
        raw.end()
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::of(&Exact::deserialize(deserializer)?.0).map_err(de::Error::custom)
    }
}

super::api_type!(Text, MetaSchema { description: Some("Any JSON."), nullable: true, ..MetaSchema::ANY });

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn values() -> impl Strategy<Value = Value> {
        let keys = r"\$serde_json::private::(Number|RawValue|Other)|\PC{0,3}";
        let numbers = r"-?(0|[1-9][0-9]{0,50})(\.[0-9]{1,40})?(e[-+][0-9]{1,3})?";
        let scalars = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            r"[0-9]{1,3}|\PC{0,3}".prop_map(Value::from),
            numbers.prop_map(|digits| Value::Number(digits.parse().unwrap())),
        ];
        scalars.prop_recursive(3, 16, 3, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::vec((keys, inner), 0..3).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn every_key_and_digit_survives_a_round_trip(value in values()) {
            let text = value.to_string();
            prop_assert_eq!(serde_json::from_str::<Exact>(&text).unwrap().0, value);
            let kept = [Text::checked(text.clone()).unwrap(), serde_json::from_str(&text).unwrap()];
            prop_assert_eq!(serde_json::to_string(&kept).unwrap(), format!("[{text},{text}]"));
        }
    }
}
