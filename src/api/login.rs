//! The token endpoint, in the form that Midaz's SDKs send and in OAuth 2's, and the keys that verify its tokens.

use base64::prelude::*;
use percent_encoding::percent_decode_str;
use poem::http::header;
use poem::{Request, RequestBody};
use poem_openapi::registry::{MetaMediaType, MetaRequest, Registry};
use poem_openapi::types::Type;
use poem_openapi::{ApiExtractor, ApiExtractorType, ExtractParamOptions, Object, OpenApi};
use serde::Deserialize;

use crate::auth::{Issuer, Login};
use crate::error::{Code, Result};
use crate::http::reply::Confidential;
use crate::http::{Body, Reply, Service, Tag, body};

const FORM: &str = "application/x-www-form-urlencoded";
const TOKEN_TYPE: &str = "Bearer";

#[derive(Object)]
#[oai(rename_all = "camelCase")]
struct TokenRequest {
    /// Always `client_credentials`.
    grant_type: String,
    client_id: String,
    client_secret: String,
    /// For a token with less than the client has.
    scope: Option<String>,
}

/// The id and the secret may come by HTTP Basic authentication instead.
#[derive(Object, Deserialize)]
struct OAuthTokenRequest {
    grant_type: String,
    client_id: Option<String>,
    client_secret: Option<String>,
    scope: Option<String>,
}

/// For Midaz's SDKs, the first three are also there as `accessToken`, `tokenType` and `expiresIn`.
#[derive(Object)]
struct Token {
    access_token: String,
    token_type: String,
    /// In seconds.
    expires_in: u64,
    scope: String,
    #[oai(rename = "accessToken")]
    midaz_access_token: String,
    #[oai(rename = "tokenType")]
    midaz_token_type: String,
    #[oai(rename = "expiresIn")]
    midaz_expires_in: u64,
}

/// A JWK Set, as in RFC 7517.
#[derive(Object)]
struct TokenKeys {
    keys: Vec<TokenKey>,
}

/// The public half of an Ed25519 key, as in RFC 8037.
#[derive(Object)]
struct TokenKey {
    kid: String,
    kty: String,
    crv: String,
    alg: String,
    x: String,
}

pub struct Routes;

#[OpenApi(tag = "Tag::Login")]
impl Routes {
    /// Get a token for client credentials
    #[oai(path = "/v1/login/oauth/access_token", method = "post", operation_id = "createToken")]
    async fn create(&self, service: &Service, login: Login) -> Result<Confidential<Reply<Token>>> {
        let token = issuer(service)?.issue(login).await?;
        let expires_in = token.lifetime.as_secs();
        Ok(Confidential(Reply::of(&Token {
            access_token: token.text.clone(),
            token_type: TOKEN_TYPE.into(),
            expires_in,
            scope: token.scope,
            midaz_access_token: token.text,
            midaz_token_type: TOKEN_TYPE.into(),
            midaz_expires_in: expires_in,
        })))
    }

    /// List the public keys that verify tokens
    ///
    /// A server makes a new key now and then, so ask again when a token names one that you do not have.
    #[oai(path = "/v1/login/oauth/jwks", method = "get", operation_id = "listTokenKeys")]
    async fn keys(&self, service: &Service) -> Result<Reply<TokenKeys>> {
        let keys = issuer(service)?.keys.published().await?.into_iter().map(|key| TokenKey {
            kid: key.id,
            kty: "OKP".into(),
            crv: "Ed25519".into(),
            alg: "EdDSA".into(),
            x: BASE64_URL_SAFE_NO_PAD.encode(key.bytes),
        });
        Ok(Reply::of(&TokenKeys { keys: keys.collect() }))
    }
}

fn issuer(service: &Service) -> Result<&Issuer> {
    let issuer = service.auth.as_ref().map(|auth| &auth.issuer);
    issuer.ok_or_else(|| Code::BadRequest.because("Authentication is off, so no token is needed."))
}

impl<'a> ApiExtractor<'a> for Login {
    const TYPES: &'static [ApiExtractorType] = &[ApiExtractorType::RequestObject];
    type ParamType = ();
    type ParamRawType = ();

    fn register(registry: &mut Registry) {
        TokenRequest::register(registry);
        OAuthTokenRequest::register(registry);
    }

    fn request_meta() -> Option<MetaRequest> {
        let mut meta = Body::<TokenRequest>::request_meta()?;
        meta.content.push(MetaMediaType { content_type: FORM, schema: OAuthTokenRequest::schema_ref() });
        Some(meta)
    }

    async fn from_request(
        request: &'a Request,
        body: &mut RequestBody,
        _: ExtractParamOptions<()>,
    ) -> poem::Result<Self> {
        let bytes = body::bytes(request, body, body::SMALL_BODY_BYTES_MAX).await?;
        // The body tells the format, not `Content-Type`, since `curl -d` labels JSON as a form.
        let TokenRequest { grant_type, client_id, client_secret, scope } = match bytes.trim_ascii_start().first() {
            Some(b'{') => body::parse(&bytes).await?,
            _ => from_form(request, &bytes)?,
        };
        if grant_type != "client_credentials" {
            return Err(Code::UnsupportedGrant.because("The only grant type is `client_credentials`.").into());
        }
        Ok(Self { client_id, client_secret, scope })
    }
}

fn from_form(request: &Request, bytes: &[u8]) -> Result<TokenRequest> {
    let form: OAuthTokenRequest = serde_urlencoded::from_bytes(bytes)
        .map_err(|error| Code::InvalidLogin.because(format!("The form is wrong: {error}.")))?;
    let in_form = form.client_id.zip(form.client_secret);
    let (client_id, client_secret) = in_form.or_else(|| basic_credentials(request)).unwrap_or_default();
    Ok(TokenRequest { grant_type: form.grant_type, client_id, client_secret, scope: form.scope })
}

/// Reads a client's id and secret from HTTP Basic authentication.
fn basic_credentials(request: &Request) -> Option<(String, String)> {
    let (scheme, encoded) = request.header(header::AUTHORIZATION)?.split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("basic") {
        return None;
    }
    let text = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    let (id, secret) = text.split_once(':')?;
    Some((form_decoded(id), form_decoded(secret)))
}

/// RFC 6749, section 2.3.1, has a client form-encode its id and its secret before it joins them for HTTP Basic.
fn form_decoded(text: &str) -> String {
    percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into()
}
