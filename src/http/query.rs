//! Refuses a query that an operation could not honour. Which parameters it takes is read from its contract, so no route
//! can forget to check.

use poem_openapi::registry::{MetaOperation, MetaParamIn};
use url::form_urlencoded;

use super::schema;
use crate::error::{Code, Error, Result};

/// In a contract, it stands for all parameters that start with [`METADATA_PREFIX`].
pub const ANY_METADATA: &str = "metadata.KEY";
pub const METADATA_PREFIX: &str = "metadata.";

/// This is more than the number of filters that any list has.
const PARAMETERS_MAX: usize = 64;
/// The most characters of a parameter's name that a message repeats.
const NAME_CHARS_MAX: usize = 100;
/// The Jaro-Winkler similarity from which a name is suggested. Two swapped letters pass it, and two words that only
/// start alike do not.
const SIMILARITY_MIN: f64 = 0.85;
/// What other APIs call our parameters, without case and punctuation.
const SYNONYMS: [(&str, &[&str]); 5] = [
    ("date", &["asof", "at", "enddate"]),
    ("start_date", &["from", "since", "after"]),
    ("end_date", &["to", "until", "before", "asof"]),
    ("limit", &["perpage", "pagesize", "size", "count"]),
    ("sort_order", &["sort", "order"]),
];

/// The query parameters of one operation.
pub struct AllowedParameters {
    /// Those in the OpenAPI document.
    published: Vec<String>,
    /// The others: metadata filters, and what Midaz's SDKs send.
    unpublished: Vec<String>,
    /// The fields of the operation's body, to tell a client that sent one of them in the query.
    body_fields: Vec<&'static str>,
    /// Those that may be given several times.
    lists: Vec<&'static str>,
}

impl AllowedParameters {
    pub fn of(operation: &MetaOperation) -> Self {
        let mut published = Vec::new();
        let mut unpublished = Vec::new();
        let mut lists = Vec::new();
        for parameter in operation.params.iter().filter(|parameter| parameter.in_type == MetaParamIn::Query) {
            if !parameter.schema.is_object() {
                published.push(parameter.name.clone());
                continue;
            }
            for (name, property) in &parameter.schema.unwrap_inline().properties {
                let names = if schema::is_unpublished(property) { &mut unpublished } else { &mut published };
                names.push(name.to_string());
                lists.extend(property.is_array().then_some(*name));
            }
        }
        let bodies = operation.request.iter().flat_map(|request| &request.content);
        Self {
            published,
            unpublished,
            lists,
            body_fields: bodies.flat_map(|body| schema::fields(&body.schema)).collect(),
        }
    }

    pub fn check(&self, query: &str) -> Result<()> {
        let mut seen = Vec::new();
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            if seen.len() == PARAMETERS_MAX {
                return Err(Code::InvalidParameter.because(format!("A query may have {PARAMETERS_MAX} parameters.")));
            }
            let is_metadata = name.starts_with(METADATA_PREFIX);
            if !self.takes(if is_metadata { ANY_METADATA } else { &name }) {
                return Err(self.unknown(&name));
            }
            if seen.contains(&name) && !self.lists.contains(&&*name) {
                return Err(refusal(&name, "must be given once"));
            }
            // An empty cursor is the start of a list, and metadata can be an empty string.
            if value.is_empty() && name != "cursor" && !is_metadata {
                return Err(refusal(&name, "is empty: give it a value, or leave it out"));
            }
            seen.push(name);
        }
        Ok(())
    }

    fn takes(&self, name: &str) -> bool {
        self.published.iter().chain(&self.unpublished).any(|known| known == name)
    }

    /// Refuses an unknown parameter, with a hint at what may have been meant.
    fn unknown(&self, name: &str) -> Error {
        let metadata = self.takes(ANY_METADATA).then_some(ANY_METADATA);
        let offered = Vec::from_iter(self.published.iter().map(String::as_str).chain(metadata));
        let normalized_name = normalized(name);
        let advice = if let Some(field) = self.body_fields.iter().find(|field| normalized(field) == normalized_name) {
            format!("Send `{field}` in the body")
        } else if let Some(likely) = nearest_name(&normalized_name, &offered) {
            format!("The nearest is `{likely}`")
        } else if offered.is_empty() {
            "It takes none".into()
        } else {
            format!("It takes `{}`", offered.join("`, `"))
        };
        refusal(name, &format!("is not a query parameter of this route. {advice}"))
    }
}

fn nearest_name<'a>(normalized_name: &str, offered: &[&'a str]) -> Option<&'a str> {
    let synonym = SYNONYMS.iter().find(|(ours, others)| offered.contains(ours) && others.contains(&normalized_name));
    if let Some((ours, _)) = synonym {
        return Some(ours);
    }
    let rated = offered.iter().map(|&name| (strsim::jaro_winkler(normalized_name, &normalized(name)), name));
    let (similarity, name) = rated.max_by(|(left, _), (right, _)| left.total_cmp(right))?;
    (similarity >= SIMILARITY_MIN).then_some(name)
}

/// Drops case and punctuation, so that `accountId` equals `account_id`.
fn normalized(name: &str) -> String {
    name.chars().take(NAME_CHARS_MAX).filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn refusal(name: &str, problem: &str) -> Error {
    Code::InvalidParameter.field(format_args!("{name:.NAME_CHARS_MAX$}"), problem)
}
