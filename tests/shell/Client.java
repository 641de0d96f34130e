import java.math.BigDecimal;
import java.sql.*;
import java.util.*;

/** Connects and browses as DBeaver does, and prints a line for each answer. */
public class Client {
    static void print(String name, ResultSet rows, String... columns) throws SQLException {
        List<String> lines = new ArrayList<>();
        while (rows.next()) {
            List<String> row = new ArrayList<>();
            for (String column : columns) row.add(String.valueOf(rows.getObject(column)));
            lines.add(String.join(":", row));
        }
        System.out.println(name + "=" + String.join(" ", lines));
    }

    public static void main(String[] arguments) throws Exception {
        try (Connection connection = DriverManager.getConnection(arguments[0], "ann", arguments[1])) {
            connection.setClientInfo("ApplicationName", "DBeaver");
            DatabaseMetaData meta = connection.getMetaData();
            System.out.println("session=" + String.join(" ", meta.getDatabaseProductName(), connection.getSchema(),
                "" + connection.getTransactionIsolation(), "" + connection.isValid(9), "" + meta.getMaxColumnNameLength(),
                "" + meta.getSQLKeywords().isEmpty()));
            print("catalogs", meta.getCatalogs(), "TABLE_CAT");
            print("schemas", meta.getSchemas(), "TABLE_SCHEM");
            print("tables", meta.getTables(null, "public", "%", new String[] {"TABLE", "VIEW"}), "TABLE_NAME", "TABLE_TYPE");
            print("columns", meta.getColumns(null, "public", "stones", "%"), "COLUMN_NAME", "TYPE_NAME");
            print("keys", meta.getPrimaryKeys(null, "public", "stones"), "COLUMN_NAME");
            print("imported", meta.getImportedKeys(null, "public", "stones"), "FKCOLUMN_NAME");
            print("exported", meta.getExportedKeys(null, "public", "stones"), "FKCOLUMN_NAME");
            print("indexes", meta.getIndexInfo(null, "public", "stones", false, true), "INDEX_NAME");
            print("types", meta.getTypeInfo(), "TYPE_NAME");
            print("functions", meta.getFunctions(null, "public", "%"), "FUNCTION_NAME");

            Statement statement = connection.createStatement();
            print("who", statement.executeQuery("SELECT current_schema() AS s, session_user AS u"), "s", "u");
            print("path", statement.executeQuery("SHOW search_path"), "search_path");
            PreparedStatement database = connection.prepareStatement("SELECT db.oid, db.* FROM pg_catalog.pg_database db WHERE datname = ?");
            database.setString(1, connection.getCatalog());
            print("database", database.executeQuery(), "datname");
            ResultSet schema = statement.executeQuery("""
                SELECT n.oid, n.*, d.description FROM pg_catalog.pg_namespace n
                LEFT OUTER JOIN pg_catalog.pg_description d ON d.objoid = n.oid AND d.objsubid = 0 AND d.classoid = 'pg_namespace'::regclass
                WHERE nspname = 'public' ORDER BY nspname""");
            schema.next();
            PreparedStatement tree = connection.prepareStatement("""
                SELECT c.relname, a.*, pg_catalog.pg_get_expr(ad.adbin, ad.adrelid, true) AS def_value, dsc.description, dep.objid
                FROM pg_catalog.pg_attribute a INNER JOIN pg_catalog.pg_class c ON (a.attrelid = c.oid)
                LEFT OUTER JOIN pg_catalog.pg_attrdef ad ON (a.attrelid = ad.adrelid AND a.attnum = ad.adnum)
                LEFT OUTER JOIN pg_catalog.pg_description dsc ON (c.oid = dsc.objoid AND a.attnum = dsc.objsubid)
                LEFT OUTER JOIN pg_depend dep ON dep.refobjid = a.attrelid AND dep.deptype = 'i' AND dep.refobjsubid = a.attnum AND dep.classid = dep.refclassid
                WHERE NOT a.attisdropped AND c.relkind NOT IN ('i', 'I', 'c', 'v') AND c.relnamespace = ? ORDER BY a.attnum""");
            tree.setLong(1, schema.getLong("oid"));
            print("tree", tree.executeQuery(), "relname", "attname");

            ResultSet trained = statement.executeQuery("SELECT gbm_train(price, s.*, {n_trees: 3}) AS model FROM stones s");
            trained.next();
            byte[] model = trained.getBytes(1);
            ResultSetMetaData column = trained.getMetaData();
            System.out.println("model=" + column.getColumnTypeName(1) + " " + column.isAutoIncrement(1));
            // From its sixth run on, the driver prepares the statement and asks for binary results.
            PreparedStatement score = connection.prepareStatement(
                "SELECT gbm_predict(?, {carat: ?, cut: ?}) > 0 AS a, ? * 2 AS b, CAST(? AS DATE) AS c, CAST(? AS TIMESTAMP) AS d, {x: ?} AS e");
            for (int run = 0; run < 8; run++) {
                Object[] values = {model, 0.5, "Fair", new BigDecimal("1.25"), java.sql.Date.valueOf("2024-02-29"), Timestamp.valueOf("2024-02-29 01:02:03.5"), 7};
                for (int index = 0; index < values.length; index++) score.setObject(index + 1, values[index]);
                print("score" + run, score.executeQuery(), "a", "b", "c", "d", "e");
            }
            connection.setAutoCommit(false);
            statement.setFetchSize(2);
            print("fetched", statement.executeQuery("SELECT value FROM range(5)"), "value");
            connection.commit();
        }
    }
}
