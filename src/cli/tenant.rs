//! The registry on the command line. Running servers follow within a second or two.

use clap::{Args, Subcommand};
use poem_openapi::types::ToJSON;
use serde_json::Value;
use uuid::Uuid;

use super::databases;
use super::json::printable_json;
use crate::registry::Standing::{Active, Deleted, Suspended};
use crate::registry::tenant::{NewTenant, Quota};
use crate::registry::{Directory, client, tenant};
use crate::settings::Settings;
use crate::store::Database;
use crate::terminal::printable;

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    command: Command,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

/// A tenant is named by its id or its name.
#[derive(Subcommand)]
enum Command {
    /// Create a tenant and its first client, and print the client's secret
    Create(NewTenant),
    /// List the tenants
    List,
    /// Refuse a tenant's requests until it is resumed
    Suspend { tenant: String },
    /// Serve a suspended tenant again
    Resume { tenant: String },
    /// End a tenant's access for good, and keep its books
    Delete { tenant: String },
    /// Set a tenant's quota. A limit that is left out goes back to the default
    Quota {
        tenant: String,
        #[command(flatten)]
        quota: Quota,
    },
    /// Manage the programs that may get tokens
    #[command(subcommand)]
    Client(ClientCommand),
}

#[derive(Subcommand)]
enum ClientCommand {
    /// Create a client, and print its secret
    Create {
        #[command(flatten)]
        owner: Owner,
        /// Such as "*:read transactions:write". By default everything
        #[arg(long)]
        scope: Option<String>,
    },
    /// List clients
    List(Owner),
    /// Give a client a new secret. The old one and its tokens stop working
    Rotate { client: Uuid },
    /// Refuse a client and its tokens, and pause its webhooks, until it is resumed
    Suspend { client: Uuid },
    /// Accept a suspended client again
    Resume { client: Uuid },
    /// End a client and its tokens for good, and disable its webhooks
    Revoke { client: Uuid },
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct Owner {
    tenant: Option<String>,
    /// For the admin API, in place of a tenant
    #[arg(long)]
    admin: bool,
}

pub async fn run(settings: &Settings, options: Options) -> anyhow::Result<()> {
    let may_be_first = matches!(options.command, Command::Create(_) | Command::Client(ClientCommand::Create { .. }));
    let db =
        if may_be_first { databases::once_created(settings).await? } else { databases::existing(settings).await? };
    let db = &db;
    let set = async |tenant: String, status| anyhow::Ok(tenant::set_status(db, &tenant, status).await?.to_json());
    let result = match options.command {
        Command::Create(new) => create(settings, db, new).await?,
        Command::List => tenant::list(&db.reader).await?.to_json(),
        Command::Suspend { tenant } => set(tenant, Suspended).await?,
        Command::Resume { tenant } => set(tenant, Active).await?,
        Command::Delete { tenant } => set(tenant, Deleted).await?,
        Command::Quota { tenant, quota } => tenant::set_quota(db, &tenant, quota).await?.to_json(),
        Command::Client(command) => run_client_command(db, command).await?,
    };
    match result.unwrap_or_default() {
        result if options.json => println!("{}", printable_json(&result)?),
        Value::Array(items) => println!("{}", Vec::from_iter(items.iter().map(as_lines)).join("\n\n")),
        one => println!("{}", as_lines(&one)),
    }
    Ok(())
}

async fn create(settings: &Settings, db: &Database, new: NewTenant) -> anyhow::Result<Option<Value>> {
    let services = settings.forwarder_services()?;
    let directory = Directory::load(db, settings.access.allowance()).await?;
    let credentials = tenant::create(db, &services.secrets, new).await?;
    services.declare_exchanges_of_new(&directory, credentials.tenant_id.clone()).await;
    Ok(credentials.to_json())
}

async fn run_client_command(db: &Database, command: ClientCommand) -> anyhow::Result<Option<Value>> {
    let owner = async |id| client::owner(&db.reader, id).await;
    let set =
        async |id, status| anyhow::Ok(client::set_status(db, owner(id).await?.as_deref(), id, status).await?.to_json());
    Ok(match command {
        ClientCommand::Create { owner, scope } => {
            client::create(db, owner.tenant.as_deref(), scope.as_deref()).await?.to_json()
        }
        ClientCommand::List(owner) => {
            let tenant_id = match owner.tenant {
                Some(id_or_name) => Some(tenant::get(&db.reader, &id_or_name).await?.id),
                None => None,
            };
            client::list(&db.reader, tenant_id.as_deref()).await?.to_json()
        }
        ClientCommand::Rotate { client } => {
            client::rotate(db, owner(client).await?.as_deref(), client).await?.to_json()
        }
        ClientCommand::Suspend { client } => set(client, Suspended).await?,
        ClientCommand::Resume { client } => set(client, Active).await?,
        ClientCommand::Revoke { client } => set(client, Deleted).await?,
    })
}

/// Formats an object with one `name: value` on each line.
fn as_lines(object: &Value) -> String {
    let Some(fields) = object.as_object() else { return String::new() };
    let mut lines = Vec::new();
    for (name, value) in fields {
        let text = value.as_str().map_or_else(|| value.to_string(), printable);
        lines.push(format!("{name}: {text}"));
    }
    lines.join("\n")
}
