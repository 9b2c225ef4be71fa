//! What a guest gets through WASI: its arguments, variables, streams, directories and network.

use crate::groups::Settings;
use crate::http::HttpGrants;
use crate::network;
use clap_lex::OsStrExt;
use std::ffi::{OsStr, OsString};
use wager::Result;
use wager::wasi::{FsPerms, WasiCtxBuilder};

#[derive(clap::Args)]
pub struct Grants {
    /// Grant the directory HOST, under the name GUEST
    #[arg(long = "dir", value_name = "HOST[::GUEST]", value_hint = clap::ValueHint::DirPath)]
    directories: Vec<OsString>,

    /// The same, for reading only
    #[arg(long = "dir-ro", value_name = "HOST[::GUEST]", value_hint = clap::ValueHint::DirPath)]
    read_only_directories: Vec<OsString>,

    /// Set a variable for the guest; without VALUE, pass the host's on
    #[arg(long = "env", value_name = "NAME[=VALUE]")]
    variables: Vec<OsString>,

    /// Grant a component the network: TCP, UDP and name lookup
    #[arg(long)]
    net: bool,

    #[command(flatten)]
    pub http: HttpGrants,

    /// The guest's name for itself [default: MODULE]
    #[arg(long, value_name = "NAME")]
    argv0: Option<OsString>,
}

impl Grants {
    /// For a guest that has the process's standard streams.
    pub fn builder(&self, keys: &Settings, path: &OsStr, arguments: &[OsString]) -> Result<WasiCtxBuilder> {
        let mut builder = self.builder_without_streams(keys, path)?;
        for argument in arguments {
            builder.arg_os(argument);
        }
        if !keys.no_stdin {
            builder.inherit_stdin();
        }
        if !keys.no_stdout {
            builder.inherit_stdout();
        }
        if !keys.no_stderr {
            builder.inherit_stderr();
        }
        Ok(builder)
    }

    pub fn builder_without_streams(&self, keys: &Settings, path: &OsStr) -> Result<WasiCtxBuilder> {
        let mut builder = WasiCtxBuilder::new();
        builder.arg_os(self.argv0.as_deref().unwrap_or(path));
        if keys.inherits_env {
            builder.inherit_env();
        }
        for variable in &self.variables {
            if let Some((name, value)) = variable.split_once("=") {
                builder.env_os(name, value);
            } else if let Some(value) = std::env::var_os(variable) {
                builder.env_os(variable, value);
            }
        }
        if let Some(bytes) = keys.max_random_size {
            builder.max_random_size(bytes);
        }
        if let Some(directory) = &keys.cwd {
            builder.initial_cwd(directory);
        }
        network::grant(&mut builder, keys, self.net);
        let grants = [(&self.directories, FsPerms::ReadWrite), (&self.read_only_directories, FsPerms::ReadOnly)];
        for (directories, perms) in grants {
            for directory in directories {
                let (host, guest) = directory.split_once("::").unwrap_or((directory, directory));
                builder.preopened_dir_os(host, guest, perms)?;
            }
        }
        Ok(builder)
    }
}
