//! The routes with which administrators manage tenants and clients. Administrators themselves are made on the command
//! line only.

use poem_openapi::param::Path;
use poem_openapi::payload::PlainText;
use poem_openapi::{Object, OpenApi};
use uuid::Uuid;

use crate::error::Result;
use crate::http::reply::Confidential;
use crate::http::{Body, Created, Listed, Listing, NoContent, Page, Reply, Service, Tag};
use crate::registry::Standing::{self, Active, Deleted, Suspended};
use crate::registry::client::{self, Credentials};
use crate::registry::tenant::{self, NewTenant, Quota};
use crate::store::Database;
use crate::store::search::Candidates;
use crate::tenancy::Platform;

#[derive(Object)]
#[oai(rename = "NewApiClient")]
struct NewClient {
    /// With spaces between. By default `*:read *:write`.
    scope: Option<String>,
}

impl Listed for tenant::Model {
    const HAS_METADATA: bool = false;
}

impl Listed for client::Model {
    const HAS_METADATA: bool = false;
}

pub struct Routes;

#[OpenApi(tag = "Tag::Admin")]
impl Routes {
    /// Get the server's metrics
    ///
    /// In Prometheus's text format. While authentication is off, no token is needed.
    #[oai(path = "/metrics", method = "get", operation_id = "getMetrics")]
    async fn metrics(&self) -> Result<PlainText<String>> {
        Ok(PlainText(crate::telemetry::render()))
    }

    /// Create a tenant
    ///
    /// Also creates its first client, which may read and write everything.
    #[oai(path = "/v1/admin/tenants", method = "post", operation_id = "createTenant")]
    async fn create_tenant(
        &self,
        service: &Service,
        body: Body<NewTenant>,
    ) -> Result<Confidential<Created<Credentials>>> {
        let Platform { services, directory, .. } = &*service.platform;
        let credentials = tenant::create(db(service), &services.secrets, body.0).await?;
        services.declare_exchanges_of_new(directory, credentials.tenant_id.clone()).await;
        Ok(Confidential(Reply::of(&credentials)))
    }

    /// List tenants
    #[oai(path = "/v1/admin/tenants", method = "get", operation_id = "listTenants")]
    async fn list_tenants(
        &self,
        service: &Service,
        listing: Listing<tenant::Model>,
    ) -> Result<Reply<Page<tenant::Model>>> {
        let rows = listing.rows(&db(service).reader, Candidates::new(tenant::all(), None)).await?;
        Ok(Reply::of(&listing.numbered_page(rows)))
    }

    /// Get a tenant
    ///
    /// Here and in the other paths, `tenant` is its id or its name.
    #[oai(path = "/v1/admin/tenants/:tenant", method = "get", operation_id = "getTenant")]
    async fn get_tenant(&self, service: &Service, tenant: Path<String>) -> Result<Reply<tenant::Model>> {
        Ok(Reply::of(&tenant::get(&db(service).reader, &tenant).await?))
    }

    /// Set a tenant's quota
    #[oai(path = "/v1/admin/tenants/:tenant/quota", method = "put", operation_id = "setTenantQuota")]
    async fn set_quota(
        &self,
        service: &Service,
        tenant: Path<String>,
        body: Body<Quota>,
    ) -> Result<Reply<tenant::Model>> {
        Ok(Reply::of(&apply_and_refresh(service, tenant::set_quota(db(service), &tenant, body.0)).await?))
    }

    /// Suspend a tenant
    ///
    /// Its requests get 403. What it has been answered is still recorded.
    #[oai(path = "/v1/admin/tenants/:tenant/suspend", method = "post", operation_id = "suspendTenant")]
    async fn suspend_tenant(&self, service: &Service, tenant: Path<String>) -> Result<Reply<tenant::Model>> {
        set_tenant_status(service, &tenant, Suspended).await
    }

    /// Resume a tenant
    #[oai(path = "/v1/admin/tenants/:tenant/resume", method = "post", operation_id = "resumeTenant")]
    async fn resume_tenant(&self, service: &Service, tenant: Path<String>) -> Result<Reply<tenant::Model>> {
        set_tenant_status(service, &tenant, Active).await
    }

    /// Delete a tenant
    ///
    /// Ends its access for good. Its books stay in the database.
    #[oai(path = "/v1/admin/tenants/:tenant", method = "delete", operation_id = "deleteTenant")]
    async fn delete_tenant(&self, service: &Service, tenant: Path<String>) -> Result<NoContent> {
        set_tenant_status(service, &tenant, Deleted).await?;
        Ok(NoContent::Done)
    }

    /// Create a client
    #[oai(path = "/v1/admin/tenants/:tenant/clients", method = "post", operation_id = "createClient")]
    async fn create_client(
        &self,
        service: &Service,
        tenant: Path<String>,
        body: Body<NewClient>,
    ) -> Result<Confidential<Created<Credentials>>> {
        let credentials = client::create(db(service), Some(&tenant), body.0.scope.as_deref()).await?;
        Ok(Confidential(Reply::of(&credentials)))
    }

    /// List a tenant's clients
    #[oai(path = "/v1/admin/tenants/:tenant/clients", method = "get", operation_id = "listClients")]
    async fn list_clients(
        &self,
        service: &Service,
        tenant: Path<String>,
        listing: Listing<client::Model>,
    ) -> Result<Reply<Page<client::Model>>> {
        let tenant = tenant::get(&db(service).reader, &tenant).await?;
        let rows = listing.rows(&db(service).reader, Candidates::new(client::all(Some(&tenant.id)), None)).await?;
        Ok(Reply::of(&listing.numbered_page(rows)))
    }

    /// Give a client a new secret
    ///
    /// The old secret and its tokens stop working.
    #[oai(
        path = "/v1/admin/tenants/:tenant/clients/:client_id/rotate",
        method = "post",
        operation_id = "rotateClientSecret"
    )]
    async fn rotate(
        &self,
        service: &Service,
        tenant: Path<String>,
        client_id: Path<Uuid>,
    ) -> Result<Confidential<Reply<Credentials>>> {
        let tenant = tenant::get(&db(service).reader, &tenant).await?;
        let credentials = apply_and_refresh(service, client::rotate(db(service), Some(&tenant.id), *client_id)).await?;
        Ok(Confidential(Reply::of(&credentials)))
    }

    /// Suspend a client
    #[oai(
        path = "/v1/admin/tenants/:tenant/clients/:client_id/suspend",
        method = "post",
        operation_id = "suspendClient"
    )]
    async fn suspend_client(
        &self,
        service: &Service,
        tenant: Path<String>,
        client_id: Path<Uuid>,
    ) -> Result<Reply<client::Model>> {
        set_client_status(service, &tenant, *client_id, Suspended).await
    }

    /// Resume a client
    #[oai(path = "/v1/admin/tenants/:tenant/clients/:client_id/resume", method = "post", operation_id = "resumeClient")]
    async fn resume_client(
        &self,
        service: &Service,
        tenant: Path<String>,
        client_id: Path<Uuid>,
    ) -> Result<Reply<client::Model>> {
        set_client_status(service, &tenant, *client_id, Active).await
    }

    /// Revoke a client
    ///
    /// Its tokens stop working, and its webhooks are disabled.
    #[oai(path = "/v1/admin/tenants/:tenant/clients/:client_id", method = "delete", operation_id = "revokeClient")]
    async fn revoke_client(&self, service: &Service, tenant: Path<String>, client_id: Path<Uuid>) -> Result<NoContent> {
        set_client_status(service, &tenant, *client_id, Deleted).await?;
        Ok(NoContent::Done)
    }
}

fn db(service: &Service) -> &Database {
    &service.platform.main.db
}

async fn set_tenant_status(service: &Service, tenant: &str, status: Standing) -> Result<Reply<tenant::Model>> {
    Ok(Reply::of(&apply_and_refresh(service, tenant::set_status(db(service), tenant, status)).await?))
}

async fn set_client_status(
    service: &Service,
    tenant: &str,
    id: Uuid,
    status: Standing,
) -> Result<Reply<client::Model>> {
    let tenant = tenant::get(&db(service).reader, tenant).await?;
    Ok(Reply::of(&apply_and_refresh(service, client::set_status(db(service), Some(&tenant.id), id, status)).await?))
}

/// Makes a change, and refreshes this replica's directory so that it takes effect here at once. If the refresh fails,
/// the change takes effect with the next one, as it does on the other replicas.
async fn apply_and_refresh<T>(service: &Service, change: impl Future<Output = Result<T>>) -> Result<T> {
    let changed = change.await?;
    service.platform.directory.refresh().await.ok();
    Ok(changed)
}
