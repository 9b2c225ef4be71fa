//! `-S`: which parts of WASI a guest gets.

use super::Group;
use super::form::Form;
use super::key::Setter::{Number, Path, Switch};
use super::key::{absent, hint, refused, sets};

const NO_LISTENER: &str = "Wager hands a guest no listening socket";
const NO_NN: &str = "Wager has no wasi-nn";
const NO_CONFIG: &str = "Wager has no wasi-config";
const NO_KEYVALUE: &str = "Wager has no wasi-keyvalue";

#[rustfmt::skip]
pub static GROUP: Group = Group { short: 'S', long: "wasi", about: "Parts of WASI; `-S help` lists the keys", keys: &[
    sets("common", Switch(|it, on| it.no_wasi = !on), "the old name of `cli`"),
    sets("cli", Switch(|it, on| it.no_wasi = !on), "WASI at all; on by default"),
    sets("preview0", Switch(|it, on| it.no_preview0 = !on), "the imports of `wasi_unstable`; on by default"),
    sets("p3", Switch(|it, on| it.no_p3 = !on), "WASI 0.3; on by default"),
    sets("threads", Switch(|it, on| it.no_wasi_threads = !on), "wasi-threads; on by default"),
    sets("inherit-env", Switch(|it, on| it.inherits_env = on), "pass on all variables, under those of --env"),
    sets("inherit-stdin", Switch(|it, on| it.no_stdin = !on), "on by default; otherwise the guest's input is empty"),
    sets("inherit-stdout", Switch(|it, on| it.no_stdout = !on), "on by default; otherwise the guest's output is dropped"),
    sets("inherit-stderr", Switch(|it, on| it.no_stderr = !on), "the same for stderr"),
    sets("max-random-size", Number(|it, bytes| it.max_random_size = Some(bytes)), "the most random bytes for one call"),
    sets("cwd", Path(|it, path| it.cwd = Some(path.into())), "the working directory that a component is told"),
    sets("inherit-network", Switch(|it, on| it.inherits_network = Some(on)), "a component's TCP and UDP, with any address"),
    sets("allow-ip-name-lookup", Switch(|it, on| it.name_lookup = Some(on)), "a component's lookup of host names"),
    sets("tcp", Switch(|it, on| it.tcp = Some(on)), "TCP sockets; on with `inherit-network`"),
    sets("udp", Switch(|it, on| it.udp = Some(on)), "UDP sockets; on with `inherit-network`"),
    sets("network-error-code", Switch(|it, on| it.has_network_error_code = on), "the unstable function of that name"),
    sets("http", Switch(|it, on| it.http.is_on = on), "a component's HTTP requests, to any host unless --allow-http names some"),
    sets("http-outgoing-body-chunk-size", Number(|it, bytes| it.http.chunk_size = Some(bytes as usize)), "the most bytes in one write to a body"),
    sets("http-outgoing-body-buffer-chunks", Number(|it, count| it.http.buffer_chunks = Some(count as usize)), "how many such writes a body buffers"),
    sets("max-http-fields-size", Number(|it, bytes| it.http.fields_size = Some(bytes as usize)), "the most bytes in one set of headers or trailers"),
    sets("hostcall-fuel", Number(|it, bytes| it.hostcall_fuel = Some(bytes as usize)), "the most bytes for the values that a component passes in one call"),
    sets("max-resources", Number(|it, most| it.max_resources = Some(most as usize)), "the most streams, files and the like that a component holds"),
    sets("max-component-handles", Number(|it, most| it.max_component_handles = Some(most as usize)), "the most handles to resources of any kind"),

    hint("preview2", Form::Switch, "there is one implementation of preview 1"),
    hint("cli-exit-with-code", Form::Switch, "a component can always exit with a code"),

    absent("tls", "Wager has no wasi-tls"),
    absent("nn", NO_NN),
    refused("nn-graph", Form::Text("FORMAT::DIR"), NO_NN),
    absent("config", NO_CONFIG),
    refused("config-var", Form::Text("NAME=VALUE"), NO_CONFIG),
    absent("keyvalue", NO_KEYVALUE),
    refused("keyvalue-in-memory-data", Form::Text("NAME=VALUE"), NO_KEYVALUE),
    absent("listenfd", NO_LISTENER),
    refused("tcplisten", Form::Text("ADDRESS"), NO_LISTENER),
]};
