//! Wraps one of the core's scalar functions as a DataFusion UDF. It keeps no state between batches, so it streams.

use datafusion::arrow::array::new_empty_array;
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Documentation, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDFImpl, Signature,
};

use crate::error::catch_panic;
use crate::function::SqlFunction;
use crate::layout::Layout;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Scalar(pub SqlFunction);

impl Scalar {
    fn evaluate(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let layout = Layout::new(&self.0, &call.arg_fields, |_| false)?;
        if call.number_rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(call.return_type())));
        }
        // A scalar becomes an array of one value, and is not repeated for each row.
        let arrays = call.args.into_iter().map(|argument| argument.into_array(1)).collect::<Result<Vec<_>>>()?;
        let result = self.0.call(layout.batch_arguments(&arrays)?)?;
        if result.len() == call.number_rows {
            Ok(ColumnarValue::Array(result))
        } else {
            Ok(ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?))
        }
    }
}

impl ScalarUDFImpl for Scalar {
    fn name(&self) -> &str {
        &self.0.name
    }

    fn signature(&self) -> &Signature {
        &self.0.signature
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.0.documentation)
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        Ok(self.0.coerce(types))
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.0.core.result_type())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        catch_panic(|| self.0.result_field(call.arg_fields))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        catch_panic(|| self.evaluate(call))
    }
}
