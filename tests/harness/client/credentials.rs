//! A client of the built-in issuer.

use serde_json::{Value, json};

use super::{Client, Request};
use crate::server::{Installation, Server};

pub const TOKEN_PATH: &str = "/v1/login/oauth/access_token";
pub const KEYS_PATH: &str = "/v1/login/oauth/jwks";

#[derive(Clone)]
pub struct Credentials {
    /// Empty for an administrator.
    pub tenant: String,
    pub client: String,
    pub secret: String,
}

impl Credentials {
    /// Creates a tenant and its first client. `arguments` are its name and options, split at spaces.
    pub async fn of_new_tenant(installation: &Installation, arguments: &str) -> Self {
        Self::read(&installation.registry(&format!("create {arguments}")).await)
    }

    /// Creates a client. `arguments` start with its tenant, or are `--admin`.
    pub async fn of_new_client(installation: &Installation, arguments: &str) -> Self {
        Self::read(&installation.registry(&format!("client create {arguments}")).await)
    }

    /// Reads what the command line or the admin API has answered.
    pub fn read(answer: &Value) -> Self {
        let [tenant, client, secret] =
            ["tenantId", "clientId", "clientSecret"].map(|field| answer[field].as_str().unwrap_or_default().to_owned());
        Self { tenant, client, secret }
    }

    /// Asks for a token as Midaz's SDKs do.
    pub fn ask(&self, client: &Client) -> Request {
        let body = json!({"grantType": "client_credentials", "clientId": self.client, "clientSecret": self.secret});
        client.post(TOKEN_PATH, body)
    }

    pub async fn token(&self, server: &Server) -> String {
        self.ask(&server.client()).await.expect(200)["accessToken"].as_str().expect("a token").to_owned()
    }

    pub async fn login(&self, server: &Server) -> Client {
        server.client().with_token(&self.token(server).await)
    }
}
