//! What the claims of an identity provider's token grant. Each provider has its own names for them.

use serde_json::Value;

use super::{Grant, invalid};
use crate::error::{Code, Result};
use crate::registry::Scopes;

/// A claim's name is a key of the token, or a JSON pointer if it starts with `/`.
pub struct ClaimRules {
    pub audience_claim: String,
    pub audiences: Vec<String>,
    pub tenant_claim: String,
    /// A token without the tenant claim belongs to this tenant.
    pub default_tenant: Option<&'static str>,
    pub scope_claims: Vec<String>,
    /// A scope without this prefix is meant for another API.
    pub scope_prefix: String,
    /// Some providers grant any scope that is asked for, so the scope alone makes no administrator.
    pub admin_subjects: Vec<String>,
}

impl ClaimRules {
    /// Works out what a token grants. Its signature must have been verified already.
    pub(super) fn grant(&self, claims: &Value) -> Result<Grant> {
        let is_accepted = |audience: &str| self.audiences.iter().any(|accepted| accepted == audience);
        if !strings(claim(claims, &self.audience_claim)).any(is_accepted) {
            return Err(invalid(&format!("its `{}` does not name this audience", self.audience_claim)));
        }
        let tenant_id = match claim(claims, &self.tenant_claim) {
            Value::Null => self.default_tenant.map(String::from),
            Value::String(id) => Some(id.clone()),
            _ => {
                let problem = format!("The token's `{}` is not a string.", self.tenant_claim);
                return Err(Code::InvalidTenant.because(problem));
            }
        };
        let subject = claims["sub"].as_str().map(String::from);
        let may_administer = subject.as_ref().is_some_and(|subject| self.admin_subjects.contains(subject));
        let scopes = self.scopes(claims);
        Ok(Grant {
            tenant_id,
            scopes: if may_administer { scopes } else { scopes.within(Scopes::TENANT) },
            expires_at: claims["exp"].as_u64().ok_or_else(|| invalid("its `exp` is not a whole number"))?,
            client: None,
            subject,
        })
    }

    fn scopes(&self, claims: &Value) -> Scopes {
        let lists = self.scope_claims.iter().flat_map(|name| strings(claim(claims, name)));
        let words = lists.flat_map(str::split_whitespace);
        Scopes::from_words(words.filter_map(|word| word.strip_prefix(self.scope_prefix.as_str())))
    }
}

/// Finds a claim by its key or its JSON pointer. A missing claim is null.
fn claim<'a>(claims: &'a Value, name: &str) -> &'a Value {
    if name.starts_with('/') { claims.pointer(name).unwrap_or(&Value::Null) } else { &claims[name] }
}

/// Yields the claim itself if it is a string, or its strings if it is an array.
fn strings(claim: &Value) -> impl Iterator<Item = &str> {
    let values = match claim {
        Value::Array(values) => values.as_slice(),
        single => std::slice::from_ref(single),
    };
    values.iter().filter_map(Value::as_str)
}
