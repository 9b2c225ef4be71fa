//! What bounds the work and the memory that a component can ask of the host.

/// Definitions, arguments and members of types that flattening visits. Nesting can multiply them, so a small component
/// could otherwise take years to load. The largest that toolchains make have a few tens of thousands.
pub(super) const MAX_DEFINITIONS: usize = 1_000_000;

/// Members of the types that validation walks through for instantiations and outer aliases.
pub(super) const MAX_VALIDATED_TYPES: usize = 2_000_000;

/// The core modules and components within one, at any depth. Validation takes time in the square of their number.
pub(super) const MAX_NESTED: usize = 1000;

/// Core instances, and instances of components, that one instantiation makes.
pub(super) const MAX_INSTANCES: usize = 10_000;

/// Components that are instantiated within one another. Flattening recurses on them.
pub(super) const MAX_NESTING: usize = 100;

/// The canonical ABI's limit on the bytes of one string or list.
pub(super) const MAX_LIST_BYTES: usize = (1 << 28) - 1;

/// The bytes that the host allocates for the values of one call. Lists may overlap in a guest's memory, so its size
/// does not bound this.
pub(super) const DEFAULT_HOSTCALL_FUEL: usize = 128 << 20;

/// The handles in one store. Each takes 20 bytes, and the canonical ABI would allow 5 GiB of them in each instance.
pub(super) const DEFAULT_MAX_HANDLES: usize = 1_000_000;

/// The entries of a [`ResourceTable`](super::ResourceTable).
pub(super) const DEFAULT_TABLE_CAPACITY: usize = 1_000_000;

/// The async calls in progress in a store, and the threads of its guests. Each takes a few hundred bytes.
pub(super) const MAX_TASKS: usize = 100_000;

/// The streams and futures in a store. The host may hold the last end of one, which no guest's handle counts.
pub(super) const MAX_CHANNELS: usize = 100_000;

/// The threads in a store that have blocked with frames on their stacks. Each holds a fiber.
pub(super) const MAX_PARKED_THREADS: usize = 2000;

/// So many of those are not measured, which takes a system call.
pub(super) const UNMEASURED_THREADS: usize = 8;

/// What the stacks of the others may hold together, in a store that has no limit on its total size.
pub(super) const DEFAULT_PARKED_STACK_BYTES: usize = 1 << 30;

/// The `error-context`s in a store, and what each keeps of its message.
pub(super) const MAX_ERROR_CONTEXTS: usize = 10_000;
pub(super) const MAX_ERROR_MESSAGE_BYTES: usize = 4096;
