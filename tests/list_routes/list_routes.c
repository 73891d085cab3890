/* Prints the server's own tables, of routes and of the page's files, as JSON. See routes() in tests/serving.py. */
#include "formats/assets.h"
#include "server/service.h"

static void add_routes(json_t *list, const char *name, const struct service *service)
{
	static const char *const accesses[] = { [ACCESS_ADMIN] = "admin",
						[ACCESS_READ] = "read",
						[ACCESS_WRITE] = "write",
						[ACCESS_OPEN] = "open",
						[ACCESS_PARTICIPANT] = "participant" };
	for (const struct route *route = service->routes; route->path; route++)
		json_array_append_new(list, json_pack("{sssssssbss}", "method", route->method, "path", route->path,
						      "access", accesses[route->access], "is_rpc",
						      route->protocol == PROTOCOL_RPC, "service", name));
}

int main(void)
{
	json_auto_t *routes = json_array(), *files = json_array();
#define ADD_ROUTES(name) add_routes(routes, #name, &name##_service);
	SERVICES(ADD_ROUTES)
	for (const struct asset *asset = assets; asset->path; asset++)
		json_array_append_new(files, json_string(asset->path));
	json_auto_t *all = json_pack("{sOsO}", "routes", routes, "page", files);
	return json_dumpf(all, stdout, 0);
}
