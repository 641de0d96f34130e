//! Exports the `gbm_` functions to `python/datafusion-gbm`, as capsules of DataFusion's FFI.

use pyo3::prelude::*;

#[pymodule(name = "_native")]
mod native {
    use std::sync::Arc;

    use datafusion_ffi::udaf::FFI_AggregateUDF;
    use datafusion_ffi::udf::FFI_ScalarUDF;
    use gbm_python_warnings::QueryWarnings;
    #[pymodule_export]
    use gbm_python_warnings::set_warning_category;
    use pyo3::prelude::*;
    use pyo3::types::PyCapsule;

    type Capsules<'py> = PyResult<Vec<Bound<'py, PyCapsule>>>;

    /// Returns the major version of DataFusion in this build. The FFI's structs may change between major versions.
    #[pyfunction]
    fn datafusion_major_version() -> u64 {
        datafusion_ffi::version()
    }

    #[pyfunction]
    fn scalar_functions(py: Python<'_>) -> Capsules<'_> {
        let functions = datafusion_gbm::scalar_functions_with_monitor(Arc::new(QueryWarnings)).into_iter();
        functions
            .map(|function| PyCapsule::new_with_value(py, FFI_ScalarUDF::from(function), c"datafusion_scalar_udf"))
            .collect()
    }

    #[pyfunction]
    fn aggregate_functions(py: Python<'_>) -> Capsules<'_> {
        let functions = datafusion_gbm::aggregate_functions_with_monitor(Arc::new(QueryWarnings)).into_iter();
        functions
            .map(|function| {
                PyCapsule::new_with_value(py, FFI_AggregateUDF::from(function), c"datafusion_aggregate_udf")
            })
            .collect()
    }
}
