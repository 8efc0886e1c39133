use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{anyhow, bail};
use confique::Config;

use super::{Text, resolve};
use crate::telemetry::LogSettings;

#[derive(Config)]
pub struct Telemetry {
    /// error, warn, info, debug or trace. At debug, every request has a line.
    #[config(env = "LOG_LEVEL", default = "info")]
    log_level: Text,
    /// text or json.
    #[config(env = "LOG_FORMAT", default = "text")]
    log_format: Text,
    /// Such as `:9464`. Serves /metrics there with no token, so keep it from tenants. The API has them for administrators.
    #[config(env = "METRICS_ADDRESS")]
    metrics_address: Option<Text>,
    /// Such as http://127.0.0.1:4318. Traces are sent there as OTLP over HTTP, and the other OTEL_* variables apply.
    #[config(env = "OTEL_EXPORTER_OTLP_ENDPOINT")]
    otlp_endpoint: Option<Text>,
    /// Midaz's switch. When false, no traces are sent.
    #[config(env = "ENABLE_TELEMETRY", default = true)]
    may_export: bool,
    #[config(env = "OTEL_SERVICE_NAME", default = "partida")]
    service_name: Text,
}

impl Telemetry {
    pub fn log(&self) -> anyhow::Result<LogSettings> {
        let unknown_level = |_| anyhow!("LOG_LEVEL must be error, warn, info, debug or trace");
        Ok(LogSettings {
            level: self.log_level.parse().map_err(unknown_level)?,
            is_json: match &*self.log_format {
                "json" => true,
                "text" => false,
                _ => bail!("LOG_FORMAT must be text or json"),
            },
            exports_traces: self.may_export && self.otlp_endpoint.is_some(),
            service_name: self.service_name.to_string(),
        })
    }

    pub fn metrics_address(&self) -> anyhow::Result<Option<SocketAddr>> {
        self.metrics_address.as_deref().map_or(Ok(None), |text| resolve("METRICS_ADDRESS", text, Ipv4Addr::UNSPECIFIED))
    }
}
