package amazon

import (
	"bytes"
	"encoding/xml"
	"fmt"
)

const xmlType = "text/xml"

func appendXMLResult[O any](buf []byte, namespace, action string, result *O, requestID string) ([]byte, error) {
	out := bytes.NewBuffer(buf)
	fmt.Fprintf(out, `%s<%sResponse xmlns="%s">`, xml.Header, action, namespace)
	if result != nil {
		if err := xml.NewEncoder(out).EncodeElement(result, xml.StartElement{Name: xml.Name{Local: action + "Result"}}); err != nil {
			return buf, fmt.Errorf("encode the result of %s: %w", action, err)
		}
	}
	fmt.Fprintf(out, `<ResponseMetadata><RequestId>%s</RequestId></ResponseMetadata></%sResponse>`, requestID, action)
	return out.Bytes(), nil
}

func xmlError(f *apiError, namespace, requestID string) []byte {
	var out bytes.Buffer
	fmt.Fprintf(&out, `%s<ErrorResponse xmlns="%s"><Error><Type>%s</Type><Code>%s</Code><Message>`, xml.Header, namespace, f.party(), f.Code)
	_ = xml.EscapeText(&out, []byte(f.message)) // a Buffer takes every write
	fmt.Fprintf(&out, `</Message><Detail/></Error><RequestId>%s</RequestId></ErrorResponse>`, requestID)
	return out.Bytes()
}
